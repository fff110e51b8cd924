"""What clang's front end and its -O2 pipeline make of a case."""

from typing import Final

from bpfmodel import behaviours
from bpfmodel.case import FILL_BYTE, FILLS, Case, constant_byte
from bpfmodel.lower.bits import common_alignment
from bpfmodel.lower.program import Address, Buffer, Intrinsic, Marker, Move, Program, Step
from bpfmodel.profile import Profile

_FILLS: Final = {"zero": 0, "byte": FILL_BYTE}
_REGISTER_SIZES: Final = (1, 2, 4, 8)


def optimise(case: Case, profile: Profile) -> Program:
    call = _front_end(case, profile)
    dst = call.dst.buffer
    src = dst if call.src is None else call.src.buffer
    buffers = [dst] if src is dst else [dst, src]
    steps: list[Step] = []
    if call.src is not None and src is dst and call.src.offset == call.dst.offset:
        mechanism = "removed by the optimiser"
    elif src is not dst and _locals_merge(dst, src, profile):
        dst.align = max(dst.align, src.align)
        if case.size in _REGISTER_SIZES:
            dst.align = max(dst.align, case.size)
        buffers, mechanism = [dst], "removed by the optimiser"
        dst.is_filled = True
    elif case.size in _REGISTER_SIZES and case.src.kind != "var":
        steps, mechanism = [_as_move(call, profile)], "one access, from the optimiser"
    else:
        steps, mechanism = [_as_memcpy(call)], ""
    return Program(buffers, case.src.kind == "var", _among_markers(steps, buffers), [], mechanism)


def _front_end(case: Case, profile: Profile) -> Intrinsic:
    """The call, with each address as aligned as InstCombine can tell it to be."""
    if case.src.kind == "self":
        shift = case.src.shift
        both = Buffer("x", case.dst.kind, case.size + abs(shift), case.dst.align)
        if both.kind == "ptr" and not profile.has(behaviours.MEMBER_ARRAYS_KEEP_ALIGNMENT):
            both.align = 1
        dst, src = _address(both, max(0, -shift)), _address(both, max(0, shift))
        return Intrinsic(case.op, case.size, dst, src, None)
    dst = _address(Buffer("dst", case.dst.kind, case.size, case.dst.align), 0)
    if case.src.kind in FILLS:
        return Intrinsic(case.op, case.size, dst, None, _FILLS.get(case.src.kind))
    src = _address(Buffer("src", case.src.kind, case.size, case.src.align), 0)
    return Intrinsic(case.op, case.size, dst, src, None)


def _address(buffer: Buffer, offset: int) -> Address:
    return Address(buffer, offset, common_alignment(buffer.align, offset))


def _locals_merge(dst: Buffer, src: Buffer, profile: Profile) -> bool:
    """Predicts MemCpyOpt's call slot rule: use() may as well fill the destination.

    The copy must cover all of the source. It isn't done for a source of one byte.
    """
    both_local = dst.kind == "stack" and src.kind == "stack"
    return both_local and src.size == src.length > 1 and profile.has(behaviours.LOCALS_MERGE)


def _as_memcpy(call: Intrinsic) -> Intrinsic:
    """Predicts MemCpyOpt::processMemMove: a memmove that can't overlap is a memcpy."""
    if call.op != "memmove" or call.src is None:
        return call
    dst, src = call.dst.buffer, call.src.buffer
    if dst is src:
        apart = abs(call.dst.offset - call.src.offset) >= call.size
    else:
        kinds = (dst.kind, src.kind)
        apart = "ptr" not in kinds or "stack" in kinds or "const" in kinds
    return Intrinsic("memcpy", call.size, call.dst, call.src, None) if apart else call


def _as_move(call: Intrinsic, profile: Profile) -> Move:
    """Predicts InstCombine's SimplifyAnyMemTransfer and SimplifyAnyMemSet."""
    size, src = call.size, call.src
    _enforce_alignment(call.dst, size, profile)
    if src is not None and src.buffer.kind != "const":
        _enforce_alignment(src, size, profile)
        return Move(size, _realigned(call.dst), _realigned(src), None, size, False)
    value = constant_value(0, size, profile.big_endian) if src else splat(call.fill or 0, size)
    return Move(size, _realigned(call.dst), None, value, size, False)


def _enforce_alignment(address: Address, size: int, profile: Profile) -> None:
    """Predicts getOrEnforceKnownAlignment."""
    buffer = address.buffer
    is_common = buffer.kind == "global" and profile.has(behaviours.GLOBALS_ARE_COMMON)
    if buffer.kind != "ptr" and not is_common and address.offset == 0:
        buffer.align = max(buffer.align, size)


def _realigned(address: Address) -> Address:
    return _address(address.buffer, address.offset)


def constant_value(offset: int, size: int, big_endian: bool) -> int:
    """What a load from a `const` source gives."""
    data = bytes([constant_byte(offset + index) for index in range(size)])
    return int.from_bytes(data, "big" if big_endian else "little")


def splat(byte: int, size: int) -> int:
    return int.from_bytes(bytes([byte]) * size, "little")


def _among_markers(steps: list[Step], buffers: list[Buffer]) -> list[Step]:
    local = [buffer for buffer in buffers if buffer.kind == "stack"]
    return [
        *[Marker("start", buffer) for buffer in local],
        *[Marker("use", buffer) for buffer in local if buffer.is_filled],
        *steps,
        *[Marker("use", buffer) for buffer in local if buffer.role != "src"],
        *[Marker("end", buffer) for buffer in reversed(local)],
    ]
