"""Searches for compiler faults and gaps in the model: draw, judge, group by cause, shrink."""
