"""Predicts PrologEpilogInserter: where each object lies below r10."""

from typing import Final

from bpfmodel.mir import Local

STACK_ALIGN: Final = 8


def round_up(size: int, align: int) -> int:
    return (size + align - 1) // align * align


def lay_out(objects: list[Local], has_calls: bool) -> tuple[list[int], int]:
    """How far below r10 each object starts, and the size of the frame."""
    depths = []
    depth = 0
    align = STACK_ALIGN if has_calls else 1
    for local in objects:
        depth = round_up(depth + local.size, local.align)
        depths.append(depth)
        align = max(align, local.align)
    return depths, round_up(depth, align)
