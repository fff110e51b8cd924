"""What code must do, and the means to run it: an interpreter and the kernel."""
