"""Parsers for what LLVM writes. Nothing here runs a compiler."""
