"""Whatever an operation or a branch really gives must lie within what is worked out for it."""

import operator
from random import Random

import pytest

from bpfspill.core.verifier import arithmetic
from bpfspill.core.verifier.values import ALL_BITS, constant, join

ORDERINGS = {0x10: "eq", 0x20: "gt", 0x30: "ge", 0x40: "and_", 0x50: "ne", 0xA0: "lt", 0xB0: "le"}
SIGNED_ORDERINGS = {0x60: "gt", 0x70: "ge", 0xC0: "lt", 0xD0: "le"}
OPERATIONS = {
    arithmetic.ADD: lambda a, b, width: a + b,
    arithmetic.SUBTRACT: lambda a, b, width: a - b,
    arithmetic.MULTIPLY: lambda a, b, width: a * b,
    arithmetic.OR: lambda a, b, width: a | b,
    arithmetic.AND: lambda a, b, width: a & b,
    arithmetic.XOR: lambda a, b, width: a ^ b,
    arithmetic.NEGATE: lambda a, b, width: -a,
    arithmetic.LEFT: lambda a, b, width: a << b % width,
    arithmetic.RIGHT: lambda a, b, width: a % 2**width >> b % width,
    arithmetic.SIGNED_RIGHT: lambda a, b, width: signed(a, width) >> b % width,
}


def signed(number, width):
    return (number + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)


def drawn(rng):
    """A few numbers, and the value that stands for them."""
    centre, step = rng.choice((0, 0, 32, 2**31, 2**32, -(2**31), 2**62)), rng.choice((1, 4, 8))
    numbers = [centre + rng.randint(-9, 9) * step for _ in range(rng.choice((1, 1, 2, 3)))]
    value = constant(numbers[0])
    for number in numbers[1:]:
        value = join(value, constant(number), False)
    return numbers, value


def allows(value, number):
    return (
        value.low <= signed(number, 64) <= value.high
        and value.low_32 <= signed(number, 32) <= value.high_32
        and number & ALL_BITS & ~value.unknown == value.bits
    )


@pytest.mark.parametrize("width", [32, 64])
def test_operations(width):
    rng = Random(width)
    for _ in range(8000):
        (lefts, a), (rights, b) = drawn(rng), drawn(rng)
        operation = rng.choice(list(OPERATIONS))
        result = arithmetic.compute(operation, width == 64, a, b)
        for left in lefts:
            for right in rights:
                real = OPERATIONS[operation](left, right, width) % 2**width
                assert allows(result, real), (hex(operation), left, right)


@pytest.mark.parametrize("width", [32, 64])
def test_branches(width):
    rng = Random(width)
    for _ in range(8000):
        (lefts, a), (rights, b) = drawn(rng), drawn(rng)
        test, name = rng.choice([*ORDERINGS.items(), *SIGNED_ORDERINGS.items()])
        left, right = rng.choice(lefts), rng.choice(rights)
        seen = (
            signed(n, width) if test in SIGNED_ORDERINGS else n % 2**width for n in (left, right)
        )
        holds = bool(getattr(operator, name)(*seen))
        a, b = arithmetic.assuming(test, width == 64, holds, a, b)
        assert allows(a, left) and allows(b, right), (hex(test), left, right)
