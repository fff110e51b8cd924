"""Holds the model against real compilers: input, compile, parse, compare."""
