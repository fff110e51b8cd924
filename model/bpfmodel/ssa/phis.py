"""Predicts OptimizePHIs: a web of phis goes if it holds one value, or if only itself reads it."""

from typing import Final

from bpfmodel.machine.code import Instruction, Register
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.opcodes import PHI

# The search gives up when it has met this many phis.
_WEB_LIMIT: Final = 16


def simplify_phis(function: MachineFunction) -> None:
    for block in function.blocks:
        for phi in block.phis():
            if phi.is_erased():
                continue
            result, value = phi.operands[0].register, _only_value(phi)
            if value is None:
                for dead in _unread_web(phi):
                    dead.erase()
            elif value.wide == result.wide:
                result.replace_with(value)
                phi.erase()
                value.clear_kills()


def _only_value(phi: Instruction) -> Register | None:
    """It sees through one copy on each edge."""
    web = [phi]
    found: Register | None = None
    for member in web:
        for operand in member.operands[1::2]:
            value = operand.register
            writer = value.definition()
            copied = writer.operands[1].register if writer and writer.is_full_copy() else None
            if copied is not None and copied.is_virtual:
                value, writer = copied, copied.definition()
            if writer is not None and writer.opcode is PHI:
                web += [] if writer in web else [writer]
            elif writer is not None and (found is None or found is value):
                found = value
            else:
                return None
            if len(web) == _WEB_LIMIT:
                return None
    return found


def _unread_web(phi: Instruction) -> list[Instruction]:
    web = [phi]
    for member in web:
        for use in member.operands[0].register.uses:
            web += [] if use.instruction in web else [use.instruction]
            if use.instruction.opcode is not PHI or len(web) == _WEB_LIMIT:
                return []
    return web
