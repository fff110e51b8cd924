"""What an IR value can be at run time.

A defined value is an unsigned int, which is all that the fast paths look for. The other classes
stand for values that two right compiles needn't agree on.
"""

from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from bpfspill.llvm.formats.ir import Type

if TYPE_CHECKING:
    from bpfspill.core.oracle.reference.storage import Storage


class Discarded(Exception):
    """The IR promises nothing for this input, or the reference can't tell what it promises."""


class Unsupported(Discarded):
    def __init__(self, construct: str) -> None:
        super().__init__(f"the reference can't run {construct}")


class Poison(Enum):
    POISON = "poison"


POISON = Poison.POISON


class Unknown:
    """A value whose bits in `mask` may be anything. They are 0 in `known`.

    They are undef, or else fixed by something that the IR leaves open, such as a local's address.
    """

    __slots__ = ("is_undef", "known", "mask")

    def __init__(self, known: int, mask: int, is_undef: bool) -> None:
        self.known, self.mask, self.is_undef = known, mask, is_undef


class Ordering(Unknown):
    """What memcmp or bcmp gives for different bytes: any int but 0, of the right sign if any."""

    __slots__ = ()

    def __init__(self, is_negative: bool, has_sign: bool) -> None:
        super().__init__((is_negative and has_sign) << 31, ones(32 - has_sign), False)


class Address:
    """A pointer into a local, a global or code, also as a 64-bit integer. It has no number."""

    __slots__ = ("offset", "storage")

    def __init__(self, storage: "Storage", offset: int = 0) -> None:
        self.storage, self.offset = storage, offset


# A list holds the members of a struct, an array or a vector. It is never changed.
Value: TypeAlias = int | Unknown | Address | Poison | list["Value"]
# What an instruction does, as a function of its operands' values.
Operation: TypeAlias = Callable[..., Value]
ADDRESS_BITS = 64


class Bits(NamedTuple):
    known: int
    mask: int
    is_undef: bool


def ones(bits: int) -> int:
    return (1 << bits) - 1


def width(held: Type) -> int:
    """The bits of an integer, a pointer or a float."""
    return held.bits or 8 * held.size


def has_members(held: Type) -> bool:
    return held.kind in ("struct", "array", "vector")


def member_types(held: Type) -> tuple[Type, ...]:
    return held.parts if held.kind == "struct" else held.parts * held.length


def members(value: Value) -> list[Value]:
    assert isinstance(value, list)
    return value


def filled(held: Type, scalar: Callable[[int], Value]) -> Value:
    """A value of the type whose every scalar is `scalar(bits)`."""
    if has_members(held):
        return [filled(member, scalar) for member in member_types(held)]
    return scalar(width(held))


def undef(bits: int) -> Unknown:
    return Unknown(0, ones(bits), True)


def unspecified(bits: int) -> Unknown:
    return Unknown(0, ones(bits), False)


def partly(known: int, mask: int, is_undef: bool) -> int | Unknown:
    return Unknown(known & ~mask, mask, is_undef) if mask else known


def bits_of(value: Value) -> Bits:
    """Of a scalar that isn't poison. An address shows only what its alignment fixes."""
    if isinstance(value, int):
        return Bits(value, 0, False)
    if isinstance(value, Unknown):
        return Bits(value.known, value.mask, value.is_undef)
    assert isinstance(value, Address)
    low = value.storage.align - 1
    return Bits(value.offset & low, ones(ADDRESS_BITS) & ~low, False)


def is_undefined(value: Value) -> bool:
    """Whether it holds undef or poison, which `noundef` forbids."""
    if isinstance(value, list):
        return any(map(is_undefined, value))
    return value is POISON or (isinstance(value, Unknown) and value.is_undef)


def needed(value: Value, use: str) -> int:
    """The value's number, for a use that can't do without it."""
    if isinstance(value, int):
        return value
    raise Discarded(f"{use} depends on {describe(value)}")


def describe(value: Value) -> str:
    if value is POISON:
        return "poison"
    return "undef" if is_undefined(value) else "a value that the IR leaves open"
