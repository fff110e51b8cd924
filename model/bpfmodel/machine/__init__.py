"""The machine function that every pass from selection to the frame rewrites, and its analyses."""
