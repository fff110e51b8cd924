"""Turns ordered nodes into machine instructions. Predicts InstrEmitter."""

from typing import Final

from bpfmodel.behaviours import CALL_REGISTER_MASK
from bpfmodel.dag import Dag, Node, SelectedFunction, Value
from bpfmodel.mir import Instr, Operand, Reg
from bpfmodel.profile import OutsideModel, Profile
from bpfmodel.schedule.exports import exports
from bpfmodel.schedule.opcodes import (
    CALLS,
    IMPLICIT,
    IMPLICIT_RESULTS,
    INLINE_ASM,
    STACK_POINTER,
    UNSELECTED,
    is_register,
)
from bpfmodel.schedule.units import glued_to

_MARKERS: Final = {"lifetime.start": "LIFETIME_START", "lifetime.end": "LIFETIME_END"}
_ASM_OUTPUT_KINDS: Final = (2, 3, 4)  # A result, an early-clobbered one, a clobber.
_SUBREGISTER_INSERTS: Final = ("SUBREG_TO_REG", "INSERT_SUBREG")


class Emitter:
    """Emits the blocks of one function, and keeps its virtual registers."""

    def __init__(
        self, selected: SelectedFunction, profile: Profile, positions: dict[Node, range] | None
    ) -> None:
        self.positions = positions
        self.live_ins = selected.live_ins
        self.calls_have_masks = profile.has(CALL_REGISTER_MASK)
        self.classes = dict(selected.phi_classes)
        self.next_number = _first_free_number(selected)
        self.instrs: list[Instr] = []
        self.results: dict[Node, Reg] = {}
        self.exports: dict[Node, Reg] = {}
        self.glued_user: dict[Node, Node] = {}
        self.read_implicitly: set[Node] = set()

    def block(self, dag: Dag, order: list[Node]) -> list[Instr]:
        self.instrs = []
        if any(node.opcode in IMPLICIT_RESULTS for node in order):
            self.read_implicitly = _read_implicitly(order)
        self.exports = exports(dag)
        for node in order:
            earlier = glued_to(node)
            if earlier is not None:
                self.glued_user[earlier] = node
        for node in order:
            start = len(self.instrs)
            if node.opcode in UNSELECTED:
                self._unselected(node)
            elif node.opcode != "IMPLICIT_DEF":  # Each of its readers gets its own.
                self._machine(node)
            if self.positions is not None:
                self.positions[node] = range(start, len(self.instrs))
        return self.instrs

    def live_in_copies(self) -> list[Instr]:
        """Predicts EmitLiveInCopies, which puts each argument that is read at the very top."""
        return [
            Instr("COPY", (virtual,), (physical,))
            for physical, virtual in reversed(self.live_ins)
            if virtual.number in self.classes
        ]

    def _unselected(self, node: Node) -> None:
        opcode = node.opcode
        if opcode == "CopyFromReg":
            source = _register(node.operands[1])
            if source.bank == "%":
                self.results[node] = self._declare(source, node.types[0])
            else:
                self._copy_result(node, source)
        elif opcode == "CopyToReg":
            self._copy_to(_register(node.operands[1]), node.operands[2])
        elif opcode in _MARKERS:
            self.instrs.append(Instr(_MARKERS[opcode], (), tuple(self._operands(node))))
        elif opcode in INLINE_ASM:
            self._inline_asm(node)

    def _inline_asm(self, node: Node) -> None:
        """After the template and its flags, each operand follows a word that gives its kind."""
        operands = self._operands(node)
        outputs: list[Reg] = []
        uses = operands[:1]
        index = 2
        while index < len(operands):
            word = operands[index]
            if not isinstance(word, int):
                raise OutsideModel("inline assembly with an operand of no kind")
            group = operands[index + 1 : index + 1 + ((word & 0xFFFF) >> 3)]
            index += 1 + len(group)
            if (word & 7) in _ASM_OUTPUT_KINDS:
                outputs.extend(_register(operand) for operand in group)
            else:
                uses.extend(group)
        defs = tuple(output for output in outputs if output.bank == "%")
        clobbered = tuple(output for output in outputs if output.bank != "%")
        self.instrs.append(Instr(node.opcode.upper(), defs, tuple(uses), clobbered))

    def _copy_result(self, node: Node, physical: Reg) -> None:
        result = self.results[node] = self._new_register(node.types[0])
        self.instrs.append(Instr("COPY", (result,), (physical,)))

    def _copy_to(self, target: Reg, value: Value | Operand) -> None:
        if isinstance(value, Value) and target.bank == "%":
            self._declare(target, value.node.types[value.result])
            if value.node.opcode == "IMPLICIT_DEF":
                self.instrs.append(Instr("IMPLICIT_DEF", (target,), ()))
                return
        source = self._result_of(value.node) if isinstance(value, Value) else value
        if source != target:
            self.instrs.append(Instr("COPY", (target,), (source,)))

    def _machine(self, node: Node) -> None:
        """Predicts EmitMachineNode and EmitSubregNode."""
        opcode = node.opcode
        if opcode[0] >= "a":  # Machine opcodes start with a capital.
            raise OutsideModel(f"a node of kind {opcode}")
        if opcode in IMPLICIT or opcode == "RET":
            self._with_implicit_operands(node, self._operands(node))
            return
        defs: tuple[Reg, ...] = ()
        if is_register(node.types[0]):
            result = self.exports.get(node) or self._new_register(node.types[0])
            self.results[node] = result
            defs = (result,)
        uses = self._operands(node)
        if node.types[0] == "i32" and opcode.endswith(("_ri_32", "_rr_32")):
            uses = [self._narrowed(use) for use in uses]
        elif opcode == "EXTRACT_SUBREG":
            whole = _register(uses[0] if uses else "")
            opcode, uses = "COPY", [Reg(whole.bank, whole.number, True)]
        elif opcode in _SUBREGISTER_INSERTS:
            uses[-1:] = ["%subreg.sub_32"]
        self.instrs.append(Instr(opcode, defs, tuple(uses), (), (), node.memory))

    def _narrowed(self, use: Operand) -> Operand:
        """Predicts AddRegisterOperand: a register of the wrong class is copied to the right one."""
        if not isinstance(use, Reg) or use.bank != "%" or self.classes.get(use.number) != "gpr":
            return use
        narrow = self._new_register("i32")
        self.instrs.append(Instr("COPY", (narrow,), (use,)))
        return narrow

    def _with_implicit_operands(self, node: Node, operands: list[Operand]) -> None:
        """Arguments and returned values, which the node lists by register, become implicit."""
        clobbered, read = IMPLICIT.get(node.opcode, ((), ()))
        if node.opcode in CALLS and self.calls_have_masks:
            clobbered = STACK_POINTER + self._returned_in(node)
        passed: tuple[Reg, ...] = ()
        if node.opcode not in IMPLICIT_RESULTS:
            passed = tuple(item for item in operands if isinstance(item, Reg) and item.bank != "%")
        uses = tuple(item for item in operands if item not in passed)
        read += passed
        self.instrs.append(
            Instr(node.opcode, (), uses, clobbered, read, node.memory, node.preserved)
        )
        if node in self.read_implicitly:
            self._copy_result(node, clobbered[0])

    def _returned_in(self, call: Node) -> tuple[Reg, ...]:
        registers: list[Reg] = []
        node = self.glued_user.get(call)
        while node is not None:
            if node.opcode == "CopyFromReg":
                registers.append(_register(node.operands[1]))
            node = self.glued_user.get(node)
        return tuple(registers)

    def _operands(self, node: Node) -> list[Operand]:
        operands: list[Operand] = []
        for operand in node.operands:
            if not isinstance(operand, Value):
                operands.append(operand)
            elif is_register(operand.node.types[operand.result]):
                operands.append(self._result_of(operand.node))
        return operands

    def _result_of(self, node: Node) -> Reg:
        """Predicts getVR."""
        result = self.results.get(node)
        if result is not None:
            return result
        if node.opcode != "IMPLICIT_DEF":
            raise OutsideModel(f"a register is read from a {node.opcode} that hasn't defined one")
        undefined = self._new_register(node.types[0])
        self.instrs.append(Instr("IMPLICIT_DEF", (undefined,), ()))
        return undefined

    def _new_register(self, value_type: str) -> Reg:
        self.next_number += 1
        return self._declare(Reg("%", self.next_number - 1, False), value_type)

    def _declare(self, register: Reg, value_type: str) -> Reg:
        self.classes[register.number] = "gpr32" if value_type == "i32" else "gpr"
        return register


def _register(operand: Value | Operand) -> Reg:
    if not isinstance(operand, Reg):
        raise OutsideModel("an operand that should be a register and is not")
    return operand


def _read_implicitly(nodes: list[Node]) -> set[Node]:
    """The nodes whose result comes in a physical register and is read."""
    return {
        operand.node
        for node in nodes
        for operand in node.operands
        if isinstance(operand, Value)
        and operand.result == 0
        and operand.node.opcode in IMPLICIT_RESULTS
    }


def _first_free_number(selected: SelectedFunction) -> int:
    named: list[Value | Operand] = [virtual for _, virtual in selected.live_ins]
    named.extend(Reg("%", number) for number, _ in selected.phi_classes)
    for dag in selected.dags:
        for node in dag.nodes:
            if node.opcode in UNSELECTED and node.opcode != "TokenFactor":
                named.extend(node.operands)
    return 1 + max((r.number for r in named if isinstance(r, Reg) and r.bank == "%"), default=-1)
