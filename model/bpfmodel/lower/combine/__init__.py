"""The DAG combiner, as far as memory operations can reach it."""
