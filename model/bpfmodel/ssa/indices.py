"""What alias analysis can tell of an index: its constant parts, and the range of the rest."""

from typing import Final, NamedTuple

from bpfmodel.mir import Ir

_DEPTH_LIMIT: Final = 6


class Index(NamedTuple):
    name: str
    # "zext" or "sext" if the value is extended to make the index.
    extension: str = ""


def linear(ir: Ir, name: str) -> tuple[Index, int, int]:
    """The index as a value, times a scale, plus a constant. Predicts GetLinearExpression."""
    scale, constant, extension = 1, 0, ""
    for _ in range(_DEPTH_LIMIT):
        value = ir.value(name)
        number = _number(value.sources[1]) if len(value.sources) == 2 else None
        # A sum only passes through an extension if it can't wrap.
        is_exact = not extension or ("nuw" if extension == "zext" else "nsw") in value.flags
        if value.kind in ("zext", "sext") and extension != "zext":
            extension = value.kind
        elif number is None:
            break
        elif (value.kind == "add" and is_exact) or "disjoint" in value.flags:
            constant += scale * number
        elif value.kind in ("mul", "shl") and is_exact:
            scale *= number if value.kind == "mul" else 1 << (number & 63)
        else:
            break
        name = value.sources[0]
    return Index(name, extension), scale, constant


def index_range(ir: Ir, index: Index) -> tuple[int, int]:
    """The least and the most that it can be."""
    bits = ir.value(index.name).bits or 64
    most = _possible_bits(ir, index.name, bits, _DEPTH_LIMIT)
    value = ir.value(index.name)
    if value.kind == "urem" and (divisor := _number(value.sources[1])) is not None and divisor > 0:
        most = min(most, divisor - 1)
    if index.extension == "zext" or not most >> bits - 1:
        return 0, most
    return -(1 << bits - 1), (1 << bits - 1) - 1


def _possible_bits(ir: Ir, name: str, bits: int, depth: int) -> int:
    """Those that computeKnownBits can't show to be zero."""
    every = (1 << bits) - 1
    if (number := _number(name)) is not None:
        return number & every
    value = ir.value(name)
    kind, sources = value.kind, value.sources
    if not depth or kind not in (
        "zext",
        "trunc",
        "and",
        "or",
        "xor",
        "select",
        "lshr",
        "shl",
        "urem",
    ):
        return every
    if kind in ("zext", "trunc"):
        return _possible_bits(ir, sources[0], ir.value(sources[0]).bits or 64, depth - 1) & every
    left, right = (_possible_bits(ir, source, bits, depth - 1) for source in sources[-2:])
    if kind in ("lshr", "shl"):
        if _number(sources[1]) is None or right >= bits:
            return every
        return left >> right if kind == "lshr" else left << right & every
    if kind == "urem":
        return (1 << min(left, right).bit_length()) - 1
    return left & right if kind == "and" else left | right


def _number(text: str) -> int | None:
    return int(text) if text.removeprefix("-").isdigit() else None
