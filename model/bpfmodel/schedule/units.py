"""Groups a DAG's nodes into the units that a scheduler orders, and links them."""

from typing import Final

from bpfmodel.dag import Dag, Node, Value
from bpfmodel.mir import Reg
from bpfmodel.profile import OutsideModel
from bpfmodel.schedule.opcodes import (
    CALL_END,
    CALLS,
    IMPLICIT,
    UNSELECTED,
    defines_register,
    is_register,
)

# The priority of a unit that reads registers and defines none, such as a store.
SINK_PRIORITY: Final = 0xFFFF


class Unit:
    """A node, or nodes that are glued together (SUnit)."""

    def __init__(self, node: Node) -> None:
        opcode = node.opcode
        self.node = node  # The last of `nodes`.
        self.nodes = [node]
        # A unit that gives both a register and a chain is here twice.
        self.predecessors: list[Unit] = []
        self.operands: list[Unit] = []  # The units whose registers it reads.
        self.users: list[Unit] = []  # The units that read its registers.
        self.successors_left = 0
        self.last_chain_user: Unit | None = None  # Spots a repeated chain edge.

        self.is_token_factor = opcode == "TokenFactor"
        self.is_copy_to_reg = opcode == "CopyToReg"
        self.is_call = False
        self.ends_call = False
        self.is_call_operand = False
        self.defines_physical = False
        self.in_vreg_cycle = False  # Part of a loop variable's update; see mark_vreg_cycles.

        self.registers = 0  # How many of the registers that it defines are read.
        self.defs_left = 0  # How many of those aren't live yet (NumRegDefsLeft).
        self.depth = 0
        self.sethi_ullman = 0
        self.priority = 0  # The Sethi-Ullman number, but 0 if it coalesces and large for a sink.
        self.coalesces = False  # Whether placing it near its users may let a copy be coalesced.

        # What follows changes as units are placed.
        self.pressure = 0  # The live registers that placing it adds.
        self.height = 0
        self.nearest_use = 0
        self.loop_penalty = 0
        self.arrival = 0
        self.position = -1  # In the ready queue.
        self.tier = 0  # This and the next are set by priority.summarise.
        self.tie_breakers: tuple[int, ...] = ()


def build_units(dag: Dag) -> list[Unit]:
    """The units that the root needs, each after its predecessors.

    Predicts ScheduleDAGSDNodes::BuildSchedGraph. The entry token has no unit.
    """
    nodes, read, glued = _walk(dag.root)
    unit_of: dict[Node, Unit] = {}
    units: list[Unit] = []
    for node in nodes:
        if node not in glued:
            unit = Unit(node)
            _add_glued(unit, read)
            for member in unit.nodes:
                unit_of[member] = unit
            units.append(unit)
    if len(unit_of) != len(nodes):
        raise OutsideModel("the DAG has a cycle")
    for unit in units:
        _link(unit, unit_of)
    return _in_dependence_order(units, unit_of[dag.root]) if units else units


def _walk(root: Node) -> tuple[list[Node], set[Node], set[Node]]:
    """All nodes, those whose register is read, and those that are glued to a later one."""
    nodes = [] if root.opcode == "EntryToken" else [root]
    seen = {root}
    read: set[Node] = set()
    glued: set[Node] = set()
    for node in nodes:
        for operand in node.operands:
            if isinstance(operand, Value):
                source = operand.node
                value_type = source.types[operand.result]
                if value_type == "glue":
                    glued.add(source)
                elif value_type != "ch":
                    read.add(source)
                if source not in seen:
                    seen.add(source)
                    if source.opcode != "EntryToken":
                        nodes.append(source)
    return nodes, read, glued


def glued_to(node: Node) -> Node | None:
    """The node that must come right before `node`."""
    last = node.operands[-1] if node.operands else None
    if isinstance(last, Value) and last.node.types[last.result] == "glue":
        return last.node
    return None


def _add_glued(unit: Unit, read: set[Node]) -> None:
    """Adds the glued nodes and counts the unit's registers as RegDefIter does."""
    # Going up the glue, LLVM counts at most one register from each machine node and the unselected
    # nodes directly above it, so it misses a CopyFromReg above a node that defines a register.
    has_counted = False
    node = unit.node
    while True:
        opcode = node.opcode
        if opcode not in UNSELECTED:
            has_counted = False
        if opcode in IMPLICIT:
            unit.is_call |= opcode in CALLS
            unit.ends_call |= opcode == CALL_END
            unit.defines_physical |= node in read
        elif not has_counted and defines_register(node):
            has_counted = True
            if node in read:
                unit.registers += 1
        earlier = glued_to(node)
        if earlier is None:
            break
        node = earlier
        unit.nodes.insert(0, node)
    unit.defs_left = unit.registers


def _link(unit: Unit, unit_of: dict[Node, Unit]) -> None:
    """Predicts AddSchedEdges. BPF has no physical register dependences: all are copied."""
    for index in range(len(unit.nodes) - 1, -1, -1):
        node = unit.nodes[index]
        for operand in node.operands:
            if not isinstance(operand, Value):
                continue
            source = unit_of.get(operand.node)
            if source is None:
                continue
            if is_register(operand.node.types[operand.result]):
                if unit.is_call and node.opcode == "CopyToReg":
                    source.is_call_operand = True
                if source is unit:
                    continue
                if source.users and source.users[-1] is unit:
                    if source.defs_left > 1:
                        source.defs_left -= 1
                    continue
                source.users.append(unit)
                unit.operands.append(source)
            elif source is unit or source.last_chain_user is unit:
                continue
            else:
                source.last_chain_user = unit
            unit.predecessors.append(source)
            source.successors_left += 1


def _in_dependence_order(units: list[Unit], root: Unit) -> list[Unit]:
    ordered = [] if root.successors_left else [root]
    for unit in ordered:
        for source in unit.predecessors:
            source.successors_left -= 1
            if not source.successors_left:
                ordered.append(source)
    if len(ordered) != len(units):
        raise OutsideModel("the DAG has a cycle")
    for unit in ordered:
        for source in unit.predecessors:
            source.successors_left += 1
    ordered.reverse()
    return ordered


def in_code_order(placed: list[Unit]) -> list[Node]:
    """The nodes of units that were placed bottom-up."""
    return [node for unit in reversed(placed) for node in unit.nodes]


def latency(unit: Unit) -> int:
    """BPF has no itineraries, so only a TokenFactor differs."""
    return 0 if unit.is_token_factor else 1


def rank(units: list[Unit]) -> None:
    """Sets what the list scheduler compares and that is known before the first pick.

    Predicts SUnit::ComputeDepth, getNodePriority, canEnableCoalescing and RegPressureDiff. The
    last counts only register classes that are at their limit. BPF's limits are 0, so all count.
    """
    for unit in units:
        for source in unit.predecessors:
            unit.depth = max(unit.depth, source.depth + latency(source))
        for source in unit.operands:
            unit.pressure += source.registers
        unit.sethi_ullman = _sethi_ullman(unit.operands)
        node = unit.node
        # An IMPLICIT_DEF costs its readers nothing, yet placing it counts as freeing a register.
        is_explicit = node.opcode not in UNSELECTED and node.opcode not in IMPLICIT
        if unit.users and is_explicit and is_register(node.types[0]):
            unit.pressure -= 1
        # LLVM also tests for the sub-register nodes here, but compares an ISD opcode with their
        # machine opcodes, so the test never matches.
        is_source = len(unit.users) > 0 and not unit.operands
        unit.coalesces = unit.is_token_factor or unit.is_copy_to_reg or is_source
        if not unit.coalesces:
            is_sink = len(unit.operands) > 0 and not unit.users
            unit.priority = SINK_PRIORITY if is_sink else unit.sethi_ullman


def _sethi_ullman(operands: list[Unit]) -> int:
    """The operands' highest number, plus one for each further operand that has it; at least 1."""
    if len(operands) < 2:
        return operands[0].sethi_ullman if operands else 1
    numbers = [source.sethi_ullman for source in operands]
    highest = max(numbers)
    return highest + numbers.count(highest) - 1


def mark_vreg_cycles(units: list[Unit]) -> None:
    """Predicts initVRegCycle: in a one-block loop, finds what looks like `i = i + 1`."""
    for unit in units:
        if (
            unit.operands
            and unit.users
            and all(_copies_virtual(source, "CopyFromReg") for source in unit.operands)
            and all(_copies_virtual(user, "CopyToReg") for user in unit.users)
        ):
            unit.in_vreg_cycle = True
            for source in unit.operands:
                source.in_vreg_cycle = True
    for unit in units:
        unit.loop_penalty = loop_penalty(unit)


def loop_penalty(unit: Unit) -> int:
    """Predicts hasVRegCycleUse: 1 if it reads a variable whose update isn't placed yet."""
    if unit.in_vreg_cycle:
        return 0
    return int(any(s.in_vreg_cycle and s.node.opcode == "CopyFromReg" for s in unit.operands))


def _copies_virtual(unit: Unit, opcode: str) -> bool:
    if unit.node.opcode != opcode:
        return False
    register = unit.node.operands[1]
    return isinstance(register, Reg) and register.bank == "%"
