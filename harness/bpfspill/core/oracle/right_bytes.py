"""What C says that a memcpy, a memmove or a memset leaves in memory."""

from bpfmodel.case import FILL_BYTE, Case, constant_byte

# What a case passes for the value of a memset. Only its low byte may be used.
FILL_ARGUMENT = 0x1234565A
_FILL_BYTES = {"zero": 0, "byte": FILL_BYTE, "var": FILL_ARGUMENT & 0xFF}


def after_copy(target: bytes, to: int, source: bytes, start: int, size: int) -> bytes:
    """The target afterwards. The source is read first, so the two may be one buffer."""
    return target[:to] + source[start : start + size] + target[to + size :]


def fixed_source(kind: str, size: int) -> bytes | None:
    """What a source of this kind gives, if that doesn't depend on memory."""
    if kind in _FILL_BYTES:
        return bytes([_FILL_BYTES[kind]]) * size
    return bytes(map(constant_byte, range(size))) if kind == "const" else None


def after_case(case: Case, target: bytes, source: bytes) -> bytes:
    """What the operand that is written holds afterwards, from what each operand held before."""
    if case.src.kind == "self":
        shift = case.src.shift
        return after_copy(target, max(0, -shift), target, max(0, shift), case.size)
    return after_copy(target, 0, fixed_source(case.src.kind, case.size) or source, 0, case.size)


def overlaps(case: Case) -> list[int | None]:
    """The distances from destination to source to try. None keeps the two apart."""
    nearest = min(case.dst.align, case.src.align)
    may_overlap = (case.op, case.dst.kind, case.src.kind) == ("memmove", "ptr", "ptr")
    return [None, nearest, -nearest] if may_overlap and nearest < case.size else [None]
