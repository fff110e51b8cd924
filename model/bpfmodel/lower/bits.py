"""Fixed-width arithmetic. A 64-bit value is held signed and a narrower one unsigned.

That keeps every mask of whole bytes a small integer, which compiled code handles unboxed.
"""


def low(count: int) -> int:
    """A mask of the lowest `count` bits."""
    return -1 if count >= 64 else (1 << count) - 1


def signed(value: int, width: int) -> int:
    """The lowest `width` bits of `value`, read as two's complement."""
    sign = 1 << (width - 1)
    return (value & (sign - 1)) - (value & sign)


def wrap(value: int, width: int) -> int:
    if width < 64:
        return value & low(width)
    return value if -(1 << 60) < value < (1 << 60) else signed(value, 64)


def shift_left(value: int, count: int, width: int) -> int:
    if count == 0:
        return value
    return (signed(value, 64 - count) if width == 64 else value & low(width - count)) << count


def shift_right(value: int, count: int) -> int:
    return (value >> count) & low(64 - count)


def fits(value: int, count: int) -> bool:
    """Whether no bit is set above the lowest `count`."""
    return value & ~low(count) == 0


def active_bits(value: int) -> int:
    return 64 if value < 0 else value.bit_length()


def trailing_zeros(value: int) -> int:
    return (value & -value).bit_length() - 1


def common_alignment(align: int, offset: int) -> int:
    """The alignment of an address `offset` bytes after one that is aligned to `align`."""
    both = align | offset
    return both & -both
