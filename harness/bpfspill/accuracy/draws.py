"""Random cases over the whole notation, evenly and with no hint from the model."""

import random

from bpfmodel.case import ALIGNMENTS, FILLS, OPERATIONS, PLACES, Case, Place

# Up to twice the size at which the releases before 23 stop expanding a copy.
WHOLE_RANGE = 2100


def draw_case(rng: random.Random, largest: int | None = None) -> Case:
    """With no `largest`, small sizes get the share that they have in real code."""
    op = rng.choice(OPERATIONS)
    size = rng.randint(1, largest or rng.choice((40, 400, 400, 1024, WHOLE_RANGE)))
    dst = Place(rng.choice(PLACES), rng.choice(ALIGNMENTS))
    if op == "memset":
        return Case(op, size, dst, Place(rng.choice(FILLS)))
    kind = rng.choice((*PLACES, "const", *["self"] * (op == "memmove")))
    if kind == "self":
        reach = rng.choice((8, 8, 64, size + 8))
        return Case(op, size, dst, Place(kind, shift=rng.randint(-reach, reach)))
    return Case(op, size, dst, Place(kind, rng.choice(ALIGNMENTS)))


def draw_cases(rng: random.Random, count: int, largest: int | None = None) -> list[Case]:
    """Distinct cases."""
    cases: dict[Case, None] = {}
    while len(cases) < count:
        cases[draw_case(rng, largest)] = None
    return list(cases)
