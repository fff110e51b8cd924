"""Measures how often the model is exact, on fresh draws."""
