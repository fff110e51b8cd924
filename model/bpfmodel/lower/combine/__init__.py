"""The DAG combiner, as far as memory operations can reach it.

Rules that no case of the notation sets off are left out: store merging, load narrowing and
forwarding, and most of the algebra.
"""
