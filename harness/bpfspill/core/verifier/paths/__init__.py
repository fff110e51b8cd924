"""Follows whole programs, knowing of each number just what a given kernel would."""
