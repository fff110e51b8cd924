"""Predicts RegisterCoalescer: gives the two sides of a copy one register wherever it can."""
