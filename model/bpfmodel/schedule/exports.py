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

    A new use joins that list at its head, and replacing a node reverses the list. A node that is
    newer than its copies has replaced another. No DAG shows how often, so it is taken as once.
    """
    chosen: dict[Node, Reg] = {}
    age: dict[Node, int] = {}
    for source, copies in copies_out(dag).items():
        if len(copies) > 1 and not age:
            age = {node: index for index, node in enumerate(dag.nodes)}
        is_replacement = len(copies) > 1 and age[source] > age[copies[-1][0]]
        chosen[source] = copies[0 if is_replacement else -1][1]
    return chosen
