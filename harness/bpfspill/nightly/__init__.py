"""Validates the release matrix against what is known, and writes reports."""
