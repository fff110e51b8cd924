"""Finds packet pointers that lose their upper half, in an object's code.

The context declares data, data_end and data_meta as 32-bit fields, but the kernel rewrites each
load of one into a load of a 64-bit pointer. Whatever then zero-extends the value, as a surviving
MOV_32_64 or a shift pair does, leaves a number, and the verifier refuses the program.
"""

from typing import NamedTuple

from bpfspill.llvm.formats.elf import BpfObject, ObjectFunction
from bpfspill.llvm.formats.instructions import (
    ACCESS_BYTES,
    ALU,
    ALU64,
    CALL,
    CALL_REGISTER,
    EXIT,
    FRAME_POINTER,
    FROM_REGISTER,
    JMP,
    JMP32,
    JUMP,
    LDX,
    LONG_JUMP,
    ST,
    STX,
    Instruction,
    jump_distance,
)

# The pointer fields by offset, in struct xdp_md and struct __sk_buff.
_XDP = {0: "data", 4: "data_end", 8: "data_meta"}
_SOCKET_BUFFER = {76: "data", 80: "data_end", 140: "data_meta"}
_SOCKET_BUFFER_SECTIONS = (
    *("tc", "tcx", "classifier", "action", "netkit", "sk_skb", "cgroup_skb", "flow_dissector"),
    *("lwt_in", "lwt_out", "lwt_xmit", "lwt_seg6local"),
)
_ADD, _LEFT, _RIGHT, _MOVE = 0x00, 0x60, 0x70, 0xB0
_LOAD_WORD = 0x61


class _Value(NamedTuple):
    # "context", "pointer", "shifted" (left by 32) or "truncated".
    kind: str
    field: str = ""
    # The instruction that truncated it.
    cut_at: int = 0


# By register; a negative key is a stack slot. Each holds every value that some path gives it.
_State = dict[int, frozenset[_Value]]


def truncated_packet_pointers(obj: BpfObject, function: ObjectFunction) -> list[str]:
    """A sentence for each truncation whose result serves as an address or as a bound.

    Where the section doesn't tell the kind of program, only the use as an address counts: no
    other 32-bit field can be dereferenced.
    """
    program = obj.sections[function.section].name.lstrip("?").partition("/")[0]
    if program.startswith("xdp"):
        return _Search(function.instructions, _XDP, True).run()
    if program in _SOCKET_BUFFER_SECTIONS:
        return _Search(function.instructions, _SOCKET_BUFFER, True).run()
    return _Search(function.instructions, _XDP | _SOCKET_BUFFER, False).run()


class _Search:
    def __init__(self, code: list[Instruction], fields: dict[int, str], certain: bool) -> None:
        self.code, self.fields, self.certain = code, fields, certain
        self.found: dict[int, str] = {}

    def run(self) -> list[str]:
        if not any(i.opcode == _LOAD_WORD and i.offset in self.fields for i in self.code):
            return []
        targets = {at + 1 + jump_distance(i) for at, i in enumerate(self.code) if _branches(i)}
        known: dict[int, _State] = {0: {1: frozenset([_Value("context")])}}
        pending = {0}
        while pending:
            start = min(pending)
            pending.remove(start)
            for target, state in self._walk(start, dict(known[start]), targets):
                before = known.get(target, {})
                merged = before | {key: v | before.get(key, v) for key, v in state.items()}
                if merged != known.get(target):
                    known[target] = merged
                    pending.add(target)
        return [self.found[at] for at in sorted(self.found)]

    def _walk(self, at: int, state: _State, targets: set[int]) -> list[tuple[int, _State]]:
        """Runs on to the next join; gives the state that each way out hands on."""
        exits = []
        while 0 <= at < len(self.code):
            instruction = self.code[at]
            self._step(at, instruction, state)
            at += 1
            if _branches(instruction):
                exits.append((at + jump_distance(instruction), dict(state)))
            if instruction.opcode in (EXIT, JUMP, LONG_JUMP):
                break
            if at in targets:
                exits.append((at, state))
                break
        return exits

    def _step(self, at: int, instruction: Instruction, state: _State) -> None:
        opcode, dst, src, offset, _ = instruction
        kind = opcode & 7
        if kind in (LDX, ST, STX):
            self._access(at, instruction, state)
        elif opcode in (CALL, CALL_REGISTER):
            for register in range(6):
                state.pop(register, None)
        elif kind == JMP and opcode & FROM_REGISTER and self.certain:
            for one, other in ((dst, src), (src, dst)):
                if _of_kind(state, other, "pointer"):
                    self._report(_of_kind(state, one, "truncated"), f"a bound at instruction {at}")
        elif kind in (ALU, ALU64) and not offset:
            _assign(state, dst, self._compute(at, instruction, state))
        elif opcode and kind not in (JMP, JMP32):
            state.pop(dst, None)

    def _access(self, at: int, instruction: Instruction, state: _State) -> None:
        opcode, dst, src, offset, _ = instruction
        base = src if opcode & 7 == LDX else dst
        self._report(_of_kind(state, base, "truncated"), f"an address at instruction {at}")
        size = ACCESS_BYTES[opcode >> 3 & 3]
        if opcode & 7 != LDX:
            if base == FRAME_POINTER and offset < 0:
                stored = list(state.get(src, ())) if opcode & 7 == STX else []
                _assign(state, offset, _keep_bytes(stored, size, at))
        elif base == FRAME_POINTER and offset < 0:
            _assign(state, dst, _keep_bytes(list(state.get(offset, ())), size, at))
        elif opcode == _LOAD_WORD and offset in self.fields and _of_kind(state, base, "context"):
            _assign(state, dst, [_Value("pointer", self.fields[offset])])
        else:
            state.pop(dst, None)

    def _compute(self, at: int, instruction: Instruction, state: _State) -> list[_Value]:
        opcode, dst, src, _, imm = instruction
        operation, from_register = opcode & 0xF0, opcode & FROM_REGISTER
        values: list[_Value] = []
        if operation == _MOVE and from_register:
            values = list(state.get(src, ()))
        elif operation == _ADD and (self.certain or not from_register):
            for register in (dst, src) if from_register else (dst,):
                values += _of_kind(state, register, "pointer", "truncated")
        elif opcode & 7 == ALU64 and not from_register and imm == 32:
            if operation == _LEFT:
                shifted = _keep_bytes(_of_kind(state, dst, "pointer", "truncated"), 4, at)
                values = [value._replace(kind="shifted") for value in shifted]
            elif operation == _RIGHT:
                values = [v._replace(kind="truncated") for v in _of_kind(state, dst, "shifted")]
        return _keep_bytes(values, 4 if opcode & 7 == ALU else 8, at)

    def _report(self, values: list[_Value], role: str) -> None:
        for value in sorted(values):
            self.found.setdefault(
                value.cut_at,
                f"the packet pointer {value.field} is truncated to 32 bits at instruction "
                f"{value.cut_at} and used as {role}",
            )


def _branches(instruction: Instruction) -> bool:
    opcode = instruction.opcode
    return opcode & 7 in (JMP, JMP32) and opcode not in (CALL, CALL_REGISTER, EXIT)


def _of_kind(state: _State, key: int, *kinds: str) -> list[_Value]:
    return [value for value in state.get(key, ()) if value.kind in kinds]


def _keep_bytes(values: list[_Value], size: int, at: int) -> list[_Value]:
    """What is left of each value when only its low bytes are kept."""
    if size != 4:
        return values if size == 8 else []
    cut = [_Value("truncated", value.field, at) for value in values if value.kind == "pointer"]
    return cut + [value for value in values if value.kind == "truncated"]


def _assign(state: _State, key: int, values: list[_Value]) -> None:
    if values:
        state[key] = frozenset(values)
    else:
        state.pop(key, None)
