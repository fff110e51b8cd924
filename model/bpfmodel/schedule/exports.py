"""Which register of another block a node defines directly, saving the copy into it."""

from bpfmodel.dag import Dag, Node, Value
from bpfmodel.mir import Reg


def copies_out(dag: Dag) -> dict[Node, list[tuple[Node, Reg]]]:
    """Each node's copies into virtual registers, oldest first."""
    copies: dict[Node, list[tuple[Node, Reg]]] = {}
    for node in dag.nodes:
        if node.opcode == "CopyToReg":
            target, value = node.operands[1], node.operands[2]
            if isinstance(target, Reg) and target.bank == "%" and isinstance(value, Value):
                copies.setdefault(value.node, []).append((node, target))
    return copies


def exports(dag: Dag) -> dict[Node, Reg]:
    """Predicts CreateVirtualRegisters, which takes the first copy in the node's list of uses.

    A new use joins that list at its head, so it is the newest unless `first_copies` names another.
    """
    first = set(dag.first_copies)
    return {
        source: next((target for copy, target in copies if copy in first), copies[-1][1])
        for source, copies in copies_out(dag).items()
    }
