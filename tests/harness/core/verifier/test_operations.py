"""Whatever an operation or a branch really gives must lie within what is worked out for it."""

import operator
from random import Random

import pytest

from bpfspill.core.verifier import opcodes, operations
from bpfspill.core.verifier.scalars import ALL_BITS, constant, either

ORDERINGS = {0x10: "eq", 0x20: "gt", 0x30: "ge", 0x40: "and_", 0x50: "ne", 0xA0: "lt", 0xB0: "le"}
SIGNED_ORDERINGS = {0x60: "gt", 0x70: "ge", 0xC0: "lt", 0xD0: "le"}
OPERATIONS = {
    opcodes.ADD: lambda a, b, width: a + b,
    opcodes.SUBTRACT: lambda a, b, width: a - b,
    opcodes.MULTIPLY: lambda a, b, width: a * b,
    opcodes.DIVIDE: lambda a, b, width: a % 2**width // (b % 2**width),
    opcodes.REMAINDER: lambda a, b, width: a % 2**width % (b % 2**width),
    opcodes.OR: lambda a, b, width: a | b,
    opcodes.AND: lambda a, b, width: a & b,
    opcodes.XOR: lambda a, b, width: a ^ b,
    opcodes.NEGATE: lambda a, b, width: -a,
    opcodes.LEFT: lambda a, b, width: a << b % width,
    opcodes.RIGHT: lambda a, b, width: a % 2**width >> b % width,
    opcodes.SIGNED_RIGHT: lambda a, b, width: signed(a, width) >> b % width,
}


def signed(number, width):
    return (number + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)


def drawn(rng):
    """A few numbers, and the value that stands for them."""
    centre, step = rng.choice((0, 0, 32, 2**31, 2**32, -(2**31), 2**62)), rng.choice((1, 4, 8))
    numbers = [centre + rng.randint(-9, 9) * step for _ in range(rng.choice((1, 1, 2, 3)))]
    value = constant(numbers[0])
    for number in numbers[1:]:
        value = either(value, constant(number), rng.random() < 0.2)
    return numbers, value


def allows(value, number):
    return (
        all((number - arc.start) & arc.mask <= arc.steps for arc in (value.whole, value.half))
        and number & ALL_BITS & ~value.unknown == value.bits
    )


@pytest.mark.parametrize("width", [32, 64])
def test_operations(width):
    rng = Random(width)
    for _ in range(4000):
        (lefts, a), (rights, b) = drawn(rng), drawn(rng)
        operation = rng.choice(list(OPERATIONS))
        if operation in (*opcodes.SHIFTS, opcodes.DIVIDE, opcodes.REMAINDER):
            rights, b = [rights[0] | 1], constant(rights[0] | 1)
        result = operations.computed(operation, width == 64, a, b)
        for left in lefts:
            for right in rights:
                real = OPERATIONS[operation](left, right, width) % 2**width
                assert allows(result, real), (hex(operation), left, right)


@pytest.mark.parametrize("width", [32, 64])
def test_branches(width):
    rng = Random(width)
    for _ in range(4000):
        (lefts, a), (rights, b) = drawn(rng), drawn(rng)
        test, name = rng.choice([*ORDERINGS.items(), *SIGNED_ORDERINGS.items()])
        left, right = rng.choice(lefts), rng.choice(rights)
        seen = (
            signed(n, width) if test in SIGNED_ORDERINGS else n % 2**width for n in (left, right)
        )
        holds = bool(getattr(operator, name)(*seen))
        a, b = operations.assuming(test, width == 64, holds, a, b)
        assert allows(a, left) and allows(b, right), (hex(test), left, right)
