"""Inline asm: barriers, and the short runs of BPF instructions that real programs write.

Each operand is a register of its own, whose bits above its type are unknown. Asm that breaks its
constraints does what the register allocator happens to make of it, so that run is discarded.
"""

from typing import TYPE_CHECKING

from bpfspill.core.oracle.execute.machine import ALL, signed
from bpfspill.core.oracle.reference import accesses, integers
from bpfspill.core.oracle.reference.environment import Argument, CallSite, Site
from bpfspill.core.oracle.reference.memory import Access
from bpfspill.core.oracle.reference.numeric import numeric
from bpfspill.core.oracle.reference.values import (
    POISON,
    Address,
    Discarded,
    Operation,
    Unsupported,
    Value,
    bits_of,
    member_types,
    needed,
    ones,
    partly,
    unspecified,
    width,
)
from bpfspill.core.verifier.helpers import argument_count
from bpfspill.llvm.formats.ir import Instruction
from bpfspill.llvm.formats.ir.assembly import Statement, read_inline_asm

if TYPE_CHECKING:
    from bpfspill.core.oracle.reference.interpreter import Interpreter

_OPERATORS = {
    **{"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor", "<<": "shl"},
    **{">>": "lshr", "s>>": "ashr", "/": "udiv", "%": "urem", "s/": "sdiv", "s%": "srem"},
}
_PREDICATES = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_CALLER_SAVED = ("r0", "r1", "r2", "r3", "r4", "r5")


class Exit(Exception):
    """The asm returns from the function that holds it."""

    def __init__(self, result: Value) -> None:
        self.result = result


def inline_asm(run: "Interpreter", call: Instruction, site: Site) -> Operation:
    snippet = _Snippet(run, call, site)
    return lambda *values: _Execution(snippet, values).result()


class _Snippet:
    def __init__(self, run: "Interpreter", call: Instruction, site: Site) -> None:
        self.run, self.call, self.site = run, call, site
        self.statements, constraints, self.clobbers = read_inline_asm(call)
        for statement in self.statements:
            if not statement.form:
                raise Unsupported(f"the inline asm `{statement.text[:60]}`")
        types = iter(member_types(site.type) if site.type.kind == "struct" else [site.type])
        operands, labels = iter(enumerate(call.operands)), iter(range(1, len(call.labels)))
        # By the name that the text uses: each output's width, and each input's position.
        self.outputs: dict[str, int] = {}
        self.inputs: dict[str, int] = {}
        self.labels: dict[str, int] = {}
        # The name of an input that is tied to an output stands for that output.
        self.tied: dict[str, str] = {}
        self.constraints = {f"${number}": each for number, each in enumerate(constraints)}
        for name, constraint in self.constraints.items():
            if "{" in constraint:
                raise Unsupported("inline asm that names an operand's register")
            if constraint.startswith("!"):
                self.labels[name] = next(labels)
            elif constraint.startswith("=") and "*" not in constraint:
                self.outputs[name] = width(next(types))
            else:
                self.inputs[name], operand = next(operands)
                if constraint.isdigit():
                    self.tied[name] = f"${constraint}"
                elif operand.value.startswith("blockaddress"):
                    self.labels[name] = next(labels)
        self._sites: dict[int, Site] = {}

    def site_of(self, bits: int) -> Site:
        if bits not in self._sites:
            held = self.run.module.layout.parse(f"i{bits}")
            self._sites[bits] = Site(self.site.function, self.site.name, held)
        return self._sites[bits]

    def target(self, position: int, written: str) -> int:
        """The position of the statement that a jump at `position` goes to."""
        if written[0] in "+-" or written.isdigit():
            # The distance is in slots, and a 64-bit immediate takes two.
            starts = [0]
            for statement in self.statements[:-1]:
                starts.append(starts[-1] + 1 + (statement.form == "wide"))
            wanted = starts[position] + 1 + _number(written)
            found = [starts.index(wanted)] if wanted in starts else []
        else:
            is_numbered = written[:-1].isdigit()
            name = written[:-1] if is_numbered else written
            found = [at for at, each in enumerate(self.statements) if name in each.labels]
            if is_numbered:
                before = [at for at in reversed(found) if at <= position]
                found = before if written[-1] == "b" else [at for at in found if at > position]
        if not found:
            raise Unsupported("inline asm that jumps out of itself")
        return found[0]


class _Execution:
    def __init__(self, snippet: _Snippet, values: tuple[Value, ...]) -> None:
        self.snippet, self.run = snippet, snippet.run
        self.registers: dict[str, Value] = {}
        self.constants: dict[str, int] = {}
        # Whether it has written a register that an input may also be in.
        self.has_overwritten = False
        for name, position in snippet.inputs.items():
            value, operand = values[position], snippet.call.operands[position]
            bits, may_be_immediate = width(operand.type), set("inX") & {*snippet.constraints[name]}
            if may_be_immediate and operand.integer is not None and isinstance(value, int):
                self.constants[name] = signed(value, bits)
            else:
                self.registers[snippet.tied.get(name, name)] = _in_register(value, bits)

    def result(self) -> Value:
        snippet, position, label = self.snippet, 0, 0
        while not label and (statement := snippet.statements[position]).form != "end":
            self.run.spend(1)
            if not self._jumps(statement):
                position += 1
            elif not (label := snippet.labels.get(statement.parts["target"], 0)):
                position = snippet.target(position, statement.parts["target"])
        outputs = [
            integers.resize(64, bits)(self.registers.get(name, unspecified(64)))
            for name, bits in snippet.outputs.items()
        ]
        result = outputs if len(outputs) > 1 else outputs[0] if outputs else 0
        return [result, label] if snippet.call.opcode == "callbr" else result

    def _jumps(self, statement: Statement) -> bool:
        """Runs one statement."""
        form, parts = statement.form, statement.parts
        left, right = parts.get("left", ""), parts.get("right", "")
        if form == "if":
            return self._holds(left, parts["operator"], right)
        if form == "exit":
            raise Exit(self._get("r0", 64))
        if form == "call":
            self._call(needed(self._get(right, 64), "a helper's number"))
        elif form in ("load", "store"):
            self._access(parts, left, right)
        elif form == "wide":
            self._set(left, self._wide(right))
        elif form == "unary":
            self._set(left, self._unary(parts["operator"], int(parts["bits"] or 0), left, right))
        elif form == "binary":
            self._set(left, self._binary(parts["operator"], left, right))
        # The kernel's budget for may_goto outlasts the step limit.
        return form == "goto"

    def _bits(self, register: str) -> int:
        constraint = self.snippet.constraints.get(self.snippet.tied.get(register, register), "")
        return 32 if register[0] == "w" or constraint.endswith("w") else 64

    def _key(self, register: str) -> str:
        return self.snippet.tied.get(register, register.replace("w", "r"))

    def _get(self, written: str, bits: int) -> Value:
        if written in self.snippet.constraints and written not in self.constants:
            key = self._key(written)
            if self.has_overwritten and key in self.snippet.inputs:
                raise Discarded("inline asm reads an input after it has written an output")
            return integers.resize(64, bits)(self.registers.get(key, unspecified(64)))
        if written[0] in "rw" and written[1:].isdigit():
            key = self._key(written)
            return integers.resize(64, bits)(self.registers.get(key, unspecified(64)))
        number = self.constants[written] if written in self.constants else _number(written)
        return signed(number, 32) & ones(bits)

    def _set(self, register: str, value: Value) -> None:
        snippet, key = self.snippet, self._key(register)
        value = integers.resize(self._bits(register), 64)(value)
        if key in snippet.outputs:
            # Unless it is an early clobber, it may share its register with an equal input.
            is_tied = key in snippet.tied.values()
            may_share = not is_tied or any(
                name in snippet.inputs and other == self.registers[key]
                for name, other in self.registers.items()
            )
            self.has_overwritten |= may_share and "&" not in snippet.constraints[key]
        elif (
            value != self.registers.get(key) and not {key, key.replace("r", "w")} & snippet.clobbers
        ):
            raise Discarded("inline asm changes a register that is no output or clobber")
        self.registers[key] = value

    def _holds(self, left: str, operator: str, right: str) -> bool:
        bits = self._bits(left)
        first, second = self._get(left, bits), self._get(right, bits)
        if operator == "&":
            first, second, operator = integers.binary("and", bits)(first, second), 0, "!="
        predicate = ("s" if operator[0] == "s" else "u") + _PREDICATES[operator.lstrip("s")]
        return bool(needed(integers.compare(predicate, bits)(first, second), "a jump in asm"))

    def _binary(self, operator: str, left: str, right: str) -> Value:
        bits = self._bits(left)
        second = self._get(right, bits)
        if not operator:
            return second
        if operator in ("<<", ">>", "s>>"):
            second = integers.binary("and", bits)(second, bits - 1)
        return integers.binary(_OPERATORS[operator], bits)(self._get(left, bits), second)

    def _unary(self, operator: str, kept: int, left: str, right: str) -> Value:
        bits = self._bits(left)
        if operator == "-" or not kept:
            return integers.binary("sub", bits)(0, self._get(right, bits))
        value = self._get(right, kept)
        swap = numeric("bswap", kept, kept)
        if swap and operator in ("bswap", "be" if self.run.order == "little" else "le"):
            value = swap(value)
        return integers.resize(kept, bits, operator == "(s")(value)

    def _wide(self, written: str) -> Value:
        if written in self.constants:
            return self.constants[written] & ALL
        if written in self.snippet.inputs:
            return self.registers[written]
        if written[0] in "-0123456789":
            return _number(written) & ALL
        if not self.run.module.variable(f"@{written}"):
            raise Unsupported(f"inline asm that names the symbol {written}")
        return self.run.globals.address(f"@{written}")

    def _access(self, parts: dict[str, str], left: str, right: str) -> None:
        bits, offset = int(parts["bits"]), parts["offset"] or "+0"
        pointer = self._get(parts["base"] or parts["operand"], 64)
        move = integers.binary(_OPERATORS[offset[0]], 64)
        pointer = move(pointer, self._get(offset[1:], 64))
        is_hidden = not parts["operand"] and "memory" not in self.snippet.clobbers
        access, site = Access(1, not left, True, is_hidden), self.snippet.site_of(bits)
        if left:
            value = accesses.load(self.run, site, access)(pointer)
            self._set(left, integers.resize(bits, self._bits(left), parts["signed"] == "s")(value))
        else:
            accesses.store(self.run, site.type, access)(self._get(right, bits), pointer)

    def _call(self, helper: int) -> None:
        site = self.snippet.site_of(64)
        values = [self._get(name, 64) for name in _CALLER_SAVED[1 : 1 + argument_count(helper)]]
        call = CallSite(self.snippet.call, [Argument(site.type)] * len(values), site, (), False)
        result = self.run.environment.call(call, helper, values)
        for name in _CALLER_SAVED:
            self._set(name, result if name == "r0" else unspecified(64))


def _in_register(value: Value, bits: int) -> Value:
    if bits > 64 or isinstance(value, list):
        raise Unsupported("inline asm on what no register holds")
    if bits == 64 or value is POISON or isinstance(value, Address):
        return value
    known, mask, is_undef = bits_of(value)
    return partly(known, mask | ALL ^ ones(bits), is_undef)


def _number(written: str) -> int:
    try:
        return int(written, 0)
    except ValueError:
        raise Unsupported(f"inline asm with the operand {written}") from None
