"""Why an input spills, and which fixes help."""
