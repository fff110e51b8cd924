"""LLVM's BPF backend as pure functions."""
