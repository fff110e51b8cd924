"""Why an input spills, and which fixes cure it."""
