"""Optimised IR with every difference of spelling between releases taken out.

What stays of an instruction is its operation, integer types, alignments, constants and operands.
Attributes, metadata, flags and pointer types go. So do casts between pointers and constant
offsets, which releases spell in too many ways: an address counts as its base and its variable
indices, and a changed offset shows in selection.
"""

import re

from bpfspill.llvm.formats.ir import Function, Instruction, Module, Operand
from bpfspill.llvm.formats.ir.pointers import follow

_MANGLING = re.compile(r"(\.(p\d\w*|i\d+))+$")
_ANNOTATIONS = ("@llvm.lifetime.", "@llvm.assume", "@llvm.experimental.noalias")
# Older releases leave their alignment unsaid.
_ALWAYS_ALIGNED = ("atomicrmw", "cmpxchg")


def plain_functions(ir: str) -> dict[str, list[str]]:
    """The instructions of each function that the IR defines."""
    return {name: _Speller(function).body() for name, function in Module(ir).functions.items()}


class _Speller:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.numbers: dict[str, str] = {}

    def body(self) -> list[str]:
        return [
            self._instruction(each)
            for each in self.function.instructions
            if not each.callee.startswith(_ANNOTATIONS)
            and not (each.opcode in ("getelementptr", "bitcast") and each.type.kind == "pointer")
        ]

    def _instruction(self, each: Instruction) -> str:
        words = [self._name(each.result), "="] if each.result else []
        words += [each.opcode, *(flag for flag in each.flags if flag in ("volatile", "atomic"))]
        words += each.flags[-1:] if each.opcode in ("icmp", "atomicrmw") else []
        words += [each.type.text] if each.type.bits else []
        words += [f"{each.element.size} bytes"] if each.opcode == "alloca" else []
        words += [self._value(each.callee)] if each.callee else []
        words += [*map(self._operand, each.operands), *map(self._name, each.labels)]
        words += map(str, each.indices)
        words += [f"align {each.align}"] * (each.align > 1 and each.opcode not in _ALWAYS_ALIGNED)
        return " ".join(words)

    def _operand(self, operand: Operand) -> str:
        held = f"{operand.type} " if operand.type.bits else ""
        return held + f"align {operand.align} " * (operand.align > 1) + self._value(operand.value)

    def _value(self, value: str) -> str:
        base, steps = follow(self.function, value)
        indices = [index for step in steps for index in step.instruction.operands[1:]]
        varying = [index.value for index in indices if index.integer is None]
        return "+".join(map(self._name, [base, *varying]))

    def _name(self, value: str) -> str:
        if value.startswith("%"):
            return self.numbers.setdefault(value, f"%{len(self.numbers)}")
        if variable := self.function.module.variable(value):
            return f"{value}:{variable.align}"
        if expression := self.function.definition(value):
            return f"({self._instruction(expression)})"
        return "undef" if value == "poison" else _MANGLING.sub("", value)
