"""`check`: compares the model with real compilers."""
