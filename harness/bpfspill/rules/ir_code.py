"""A function's IR as instructions, with who defines and who uses each value."""

import re
from collections import Counter, defaultdict
from functools import cached_property
from typing import NamedTuple

from bpfspill.llvm.formats.ir import Function, Module
from bpfspill.llvm.formats.ir.layout import Layout, Type
from bpfspill.llvm.formats.ir.tokens import NAME, Cursor

_LINE = re.compile(
    rf"\n(?:(?:; <label>:)?({NAME}):.*"
    rf"|  (?:(%{NAME}) = )?(?:(?:must|no)?tail )?(switch(?= [^\]]*\[\n)|[a-z_]+)"
    r"((?<=switch)[^\]]*\]|.*))"
)
_LOCAL = re.compile(rf"%{NAME}")
_LABEL = re.compile(rf"label (%{NAME})")
_ALIGN = re.compile(r", align ([0-9]+)")
_TYPE_START = re.compile(r"i[0-9]+$|(?:ptr|void|half|bfloat|float|double|fp128|metadata)$|[%\[{<]")
_CASTS = (
    *("zext", "sext", "trunc", "bitcast", "inttoptr", "ptrtoint", "fpext", "fptrunc"),
    *("sitofp", "uitofp", "fptosi", "fptoui"),
)
_BINARY = (
    *("add", "sub", "mul", "and", "or", "xor", "shl", "lshr", "ashr"),
    *("udiv", "urem", "sdiv", "srem", "icmp", "fadd", "fsub", "fmul", "fdiv", "frem"),
)


class Operand(NamedTuple):
    type: Type
    # With its attributes, if it is an argument of a call.
    text: str

    @property
    def value(self) -> str:
        return self.text if self.text.endswith(")") else self.text.rpartition(" ")[2]


class Parts(NamedTuple):
    # The words between the opcode and the first type: "volatile", "exact", a call's attributes.
    words: tuple[str, ...]
    # What a load, a cast or a call gives, what an alloca holds or a getelementptr steps through;
    # else the type of the first operand.
    type: Type
    operands: list[Operand]
    callee: str = ""


class Instruction:
    def __init__(
        self, layout: Layout, position: int, block: str, name: str, opcode: str, text: str
    ) -> None:
        self._layout = layout
        self.position, self.block, self.name, self.opcode = position, block, name, opcode
        # All that follows the opcode.
        self.text = text

    def __str__(self) -> str:
        assigned = f"{self.name} = " if self.name else ""
        return f"{assigned}{self.opcode}{self.text.partition(', !')[0]}"

    @property
    def is_volatile(self) -> bool:
        return self.text.startswith(" volatile ")

    @cached_property
    def parts(self) -> Parts:
        """For memory accesses, calls, casts, integer arithmetic and `ret`."""
        cursor = Cursor(self.text.partition(", !")[0] if self.opcode != "call" else self.text)
        words = leading_words(cursor)
        first = self._layout.read(cursor)
        if self.opcode == "call":
            return self._call(cursor, words, first)
        if self.opcode in _CASTS:
            start = cursor.position
            while cursor.peek() != "to":
                cursor.skip()
            operand = Operand(first, cursor.since(start))
            cursor.take()
            return Parts(words, self._layout.read(cursor), [operand])
        operands = [] if cursor.peek() in ("", ",") else [Operand(first, cursor.skip_item())]
        while cursor.accept(",") and cursor.peek() not in ("align", "addrspace"):
            held = first if self.opcode in _BINARY else self._layout.read(cursor)
            operands.append(Operand(held, cursor.skip_item()))
        return Parts(words, first, operands)

    def _call(self, cursor: Cursor, words: tuple[str, ...], result: Type) -> Parts:
        if result.kind == "unsized":  # A variadic callee's whole type is written out.
            again = Cursor(self.text)
            leading_words(again)
            start = again.position
            again.skip()
            while again.accept("*"):
                pass
            result = self._layout.read(Cursor(again.since(start)))
        if cursor.peek() == "(":
            cursor.skip()
        callee = cursor.take()
        if callee == "asm":
            return Parts(words, result, [], callee)
        if callee[0].isalpha() and callee not in ("null", "undef", "poison"):
            leading_words(cursor, until="(")
            cursor.skip()  # The operands of a constant expression.
        cursor.expect("(")
        operands = []
        while not cursor.accept(")"):
            operands.append(Operand(self._layout.read(cursor), cursor.skip_item()))
            cursor.accept(",")
        return Parts(words, result, operands, callee)

    @property
    def is_plain_call(self) -> bool:
        """Whether it calls a function, and not an intrinsic or inline assembly."""
        return self.opcode == "call" and not self.parts.callee.startswith(("@llvm.", "asm"))

    @property
    def is_whole_access(self) -> bool:
        """Whether this load or store becomes one ordinary instruction."""
        held, align = self.parts.type, _ALIGN.search(self.text)
        return (
            is_scalar(held)
            and held.bits in (0, 8 * held.size)
            and "atomic" not in self.parts.words
            and not self.parts.operands[-1].type.address_space
            and align is not None
            and int(align[1]) >= held.size
        )


def is_scalar(held: Type) -> bool:
    """Whether it is a pointer or an integer that one register holds."""
    return held.kind == "pointer" or (held.kind == "integer" and held.bits <= 64)


def leading_words(cursor: Cursor, until: str = "") -> tuple[str, ...]:
    """Takes the flags and attributes that stand before a type."""
    words = []
    while cursor.peek() != until and not _TYPE_START.match(cursor.peek()):
        words.append(cursor.peek())
        cursor.skip()
    return tuple(words)


class Code:
    """Debug intrinsics are left out. May raise IrError."""

    def __init__(self, module: Module, function: Function) -> None:
        self.module, self.function = module, function
        self.instructions: list[Instruction] = []
        block = function.unnamed_entry
        for position, (label, name, opcode, text) in enumerate(_LINE.findall(function.text)):
            if label:
                block = f"%{label}"
            elif "@llvm.dbg." not in text:
                instruction = Instruction(module.layout, position, block, name, opcode, text)
                self.instructions.append(instruction)
        self.entry = self.instructions[0].block if self.instructions else block
        self.definitions = {i.name: i for i in self.instructions if i.name}

    @cached_property
    def users(self) -> dict[str, list[Instruction]]:
        """By value, once for each operand that reads it."""
        found = defaultdict(list)
        for instruction in self.instructions:
            for name in _LOCAL.findall(instruction.text):
                found[name].append(instruction)
        return found

    @cached_property
    def parameters(self) -> dict[str, Operand]:
        layout = self.module.layout
        return {
            name: Operand(layout.read(Cursor(text)), text)
            for name, text in self.function.parameters.items()
        }

    @cached_property
    def result_type(self) -> Type:
        cursor = Cursor(self.function.header)
        leading_words(cursor)
        return self.module.layout.read(cursor)

    @cached_property
    def attributes(self) -> str:
        groups = re.findall(r" (#[0-9]+)", self.function.header)
        return " ".join(self.module.attributes.get(group, "") for group in groups)

    @cached_property
    def is_tidy(self) -> bool:
        """Whether the backend selects these very blocks: none is dead, folded, merged or split."""
        successors: dict[str, list[str]] = {}
        for instruction in self.instructions:
            if instruction.opcode in ("br", "switch"):
                if not instruction.text.split()[1].startswith("%"):
                    return False
                successors[instruction.block] = list(set(_LABEL.findall(instruction.text)))
        reached, pending = {self.entry}, [self.entry]
        while pending:
            fresh = set(successors.get(pending.pop(), ())) - reached
            reached |= fresh
            pending += fresh
        entries = Counter(block for targets in successors.values() for block in targets)
        return (
            all(instruction.block in reached for instruction in self.instructions)
            and not any(len(to) == 1 and entries[to[0]] == 1 for to in successors.values())
            and not re.search(r"@(?:memcmp|bcmp)\(", self.function.text)
        )

    def is_needed(self, instruction: Instruction) -> bool:
        """Whether its result reaches a call, a branch, or a store that can't be dead."""
        seen, pending = {instruction}, [instruction]
        while pending:
            current = pending.pop()
            if current.opcode == "store" and not current.is_volatile:
                target = self.definitions.get(current.parts.operands[1].text)
                if target and target.opcode == "alloca":
                    continue
            if not current.name or (current is not instruction and current.is_plain_call):
                return True
            fresh = set(self.users[current.name]) - seen
            seen |= fresh
            pending += fresh
        return False
