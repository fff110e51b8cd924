"""Runs a program's compiled code, and compares every byte with what its steps mean in C."""

import random

from bpfspill.core.inputs.copy_programs import HELD_MASK, Member, Program, Record
from bpfspill.core.oracle.execute import WrongBehaviour, machine
from bpfspill.core.oracle.execute.memory import Memory, compare_bytes, excerpt
from bpfspill.core.oracle.right_bytes import after_copy, fixed_source
from bpfspill.core.verifier.depth import stack_depth
from bpfspill.llvm.formats.elf import BpfObject, ObjectFunction


def wrong_program_behaviour(
    program: Program,
    built: BpfObject,
    function: ObjectFunction,
    strict_alignment: bool = True,
    reached: bytearray | None = None,
) -> WrongBehaviour | None:
    """What the function does wrong, or None. Each instruction that runs is marked in `reached`."""
    noise = random.Random(0)
    before = {record: noise.randbytes(program.layout(record).size) for record in program.records}
    try:
        _run(program, built, function, before, Memory(built.big_endian, strict_alignment), reached)
    except WrongBehaviour as wrong:
        wrong.given = "; ".join(excerpt(record.name, data) for record, data in before.items())
        return wrong
    return None


def after_steps(program: Program, before: dict[Record, bytes]) -> dict[Record, bytes]:
    contents = dict(before)

    def start(member: Member, skip: int) -> int:
        return program.layout(member.record).offsets[member.field] + max(0, skip)

    for step in program.steps:
        fill = fixed_source("byte", step.size) if step.op == "memset" else None
        skip = 0 if fill else step.skip
        source, at = (fill, 0) if fill else (contents[step.src.record], start(step.src, skip))
        target = step.dst.record
        contents[target] = after_copy(
            contents[target], start(step.dst, -skip), source, at, step.size
        )
    return contents


def _run(
    program: Program,
    built: BpfObject,
    function: ObjectFunction,
    before: dict[Record, bytes],
    memory: Memory,
    reached: bytearray | None,
) -> None:
    noise = random.Random(1)
    expected = after_steps(program, before)
    regions, arguments, addresses = {}, [], {}
    for record in program.records:
        if record.kind == "ptr":
            regions[record] = memory.add(record.name, before[record], program.layout(record).align)
            arguments.append(regions[record].address)
        elif record.kind == "global":  # Each has a section to itself.
            symbol = built.symbols.get(f"{function.name}_{record.name}")
            if symbol is None:
                raise WrongBehaviour(record.name, "a global that the object doesn't define")
            # A common symbol has no section, and its value is its alignment.
            align = symbol.value if symbol.section is None else built.sections[symbol.section].align
            regions[record] = memory.add(record.name, before[record], align or 1)
            addresses[symbol.name] = regions[record].address
    values = [noise.getrandbits(64) for _ in range(program.held)]
    held = memory.add("held", b"".join(value.to_bytes(8, memory.order) for value in values), 8)
    local_records = [record for record in program.records if record.kind == "stack"]
    uses = [(record, is_fill) for is_fill in (True, False) for record in local_records]

    def use(index: int, passed: list[int]) -> int:
        if not uses:
            raise WrongBehaviour(f"instruction {index}", "a call that the source doesn't make")
        record, is_fill = uses.pop(0)
        local = memory.view(passed[0], len(before[record]))
        if is_fill:
            local[:] = before[record]
        else:
            compare_bytes(record.name, bytearray(local), expected[record])
        return machine.JUNK

    relocated = {at: addresses.get(symbol.name, 0) for at, symbol in function.relocations.items()}
    depth = stack_depth(function.instructions)
    # An even number of slots, so that r10 is 8-aligned and no better.
    stack = memory.add("stack", noise.randbytes(depth + depth % 16), 8)
    top = stack.address + len(stack.data)
    machine.run(
        function.instructions, memory, [*arguments, held.address], top, relocated, use, reached
    )
    if uses:
        raise WrongBehaviour("the exit", "a local that never reached use()")
    for record, region in regions.items():
        compare_bytes(record.name, region.data, expected[record])
    masked = b"".join((value ^ HELD_MASK).to_bytes(8, memory.order) for value in values)
    compare_bytes("held", held.data, bytearray(masked))
