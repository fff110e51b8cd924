"""Compares what the model predicts with what a compiler did."""
