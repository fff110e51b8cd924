"""Holds a model of LLVM's BPF backend against real compilers."""
