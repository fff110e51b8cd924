"""From a case to its selected DAG."""

from bpfmodel.lower.pipeline import Lowered, lower

__all__ = ["Lowered", "lower"]
