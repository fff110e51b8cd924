"""Predicts MachineBlockFrequencyInfo, to the bit.

Each loop, innermost first, is given a full mass of 2**64 - 1 at its header, which flows along the
edges by their probabilities. The share that doesn't come back says how often the loop runs. In the
loop around it, it is then one node whose edges are its exits. A cycle with several entries is
found within its loop, and treated as a loop with several headers.
"""

from typing import Final

from bpfmodel.behaviours import FREQUENCIES_FILL_54_BITS
from bpfmodel.machine.code import CERTAIN, Block
from bpfmodel.machine.flow import probability, reverse_post_order
from bpfmodel.machine.function import MachineFunction
from bpfmodel.machine.loops import Loop, Loops
from bpfmodel.machine.scaled import Scaled

_FULL: Final = (1 << 64) - 1
_ONE: Final = Scaled(1)
_ENDLESS_LOOP_RUNS: Final = Scaled(4096)


class _Node:
    """A block, or a region: a loop or the whole function."""

    def __init__(self, place: int) -> None:
        # In reverse post-order. A region has the place of its first header.
        self.place = place
        self.region: _Node | None = None
        self.mass = 0
        self.edges: list[tuple[_Node, int]] = []
        # Of a region: its nodes with the headers first, and how often it runs for each entry.
        self.nodes: list[_Node] = []
        self.header_count = 1
        self.runs = _ONE
        self.is_solved = False

    def stand_in(self) -> "_Node":
        """The largest solved region that holds it, or itself."""
        node = self
        while node.region is not None and node.region.is_solved:
            node = node.region
        return node


class Frequencies:
    def __init__(self, function: MachineFunction) -> None:
        # By block number. 0 for a block that can't be reached.
        self.of_block = [0] * function.block_count
        order = reverse_post_order(function)
        nodes = {block: _Node(place) for place, block in enumerate(order)}
        for block, node in nodes.items():
            targets = [nodes[successor] for successor in block.successors]
            node.edges = list(zip(targets, block.probabilities, strict=True))
        regions = _regions(nodes, function.analysis(Loops))
        for region in reversed(regions):
            for cycle in _cycles(region):
                _solve(cycle)
            _solve(region)
        shares = _shares(regions[0], len(order))
        factor = _factor(shares, function.profile.has(FREQUENCIES_FILL_54_BITS))
        for block, share in zip(order, shares, strict=True):
            self.of_block[block.number] = min(max(1, share.times(factor).truncated()), _FULL)
        self.entry = self.of_block[function.blocks[0].number]


def _regions(nodes: dict[Block, _Node], loops: Loops) -> list[_Node]:
    """The function, then each loop before those within it."""
    regions: dict[Loop | None, _Node] = {None: _Node(0)}
    for block, node in nodes.items():
        loop = loops.loop_of(block)
        if loop is not None and loop.header is block:
            regions[loop] = _Node(node.place)
            _adopt(regions[loop.parent], regions[loop])
        _adopt(regions[loop], node)
    return list(regions.values())


def _adopt(region: _Node, node: _Node) -> None:
    region.nodes.append(node)
    node.region = region


def _cycles(region: _Node) -> list[_Node]:
    """Makes a region of each cycle that avoids the header, the last to be reached first."""
    sources: dict[_Node, list[_Node]] = {node: [] for node in region.nodes}
    for node in region.nodes:
        for target, _ in node.edges:
            reached = target.stand_in()
            if reached in sources and reached is not region.nodes[0]:
                sources[reached].append(node)
    cycles = []
    taken: set[_Node] = set()
    outside = []
    for first in region.nodes:
        if first in taken:
            continue
        # The nodes are in reverse post-order, so whatever still leads here is also led to.
        members = [first]
        taken.add(first)
        for member in members:
            fresh = [source for source in dict.fromkeys(sources[member]) if source not in taken]
            taken.update(fresh)
            members += fresh
        outside.append(first if len(members) == 1 else _cycle(members, sources))
        cycles += outside[-1:] if len(members) > 1 else []
    region.nodes = []
    for node in outside:
        _adopt(region, node)
    return cycles[::-1]


def _cycle(members: list[_Node], sources: dict[_Node, list[_Node]]) -> _Node:
    """Its headers are its entries, and the targets of edges that go back from any other node."""
    inside = set(members)
    entries = {node for node in members if not inside.issuperset(sources[node])}
    headers = entries | {
        node
        for node in members
        if any(source.place > node.place and source not in entries for source in sources[node])
    }
    cycle = _Node(members[0].place)
    cycle.header_count = len(headers)
    for node in sorted(members, key=lambda member: (member not in headers, member.place)):
        _adopt(cycle, node)
    return cycle


def _solve(region: _Node) -> None:
    headers = region.nodes[: region.header_count]
    for header, mass in _divide(_FULL, [(header, 1) for header in headers]):
        header.mass = mass
    returned = dict.fromkeys(headers, 0)
    for node in region.nodes:
        for target, mass in _divide(node.mass, node.edges):
            if target in returned:
                returned[target] += mass
            elif target.region is region:
                target.mass += mass
            else:
                region.edges.append((target, mass))
    # Several headers are weighed again by what comes back to each, but no other node is.
    for header, mass in _divide(_FULL, [pair for pair in returned.items() if pair[1]]):
        header.mass = mass
    leaving = _FULL - sum(returned.values())
    region.runs = _ONE.over(_fraction(leaving)) if leaving else _ENDLESS_LOOP_RUNS
    region.is_solved = True


def _divide(mass: int, edges: list[tuple[_Node, int]]) -> list[tuple[_Node, int]]:
    """Each target takes its share of what those before it have left, so that none is lost."""
    weights: dict[_Node, int] = {}
    for target, weight in edges:
        reached = target.stand_in()
        weights[reached] = weights.get(reached, 0) + max(1, weight)
    total = sum(weights.values())
    if total >> 32:
        shift = min(total.bit_length(), 64) - 31
        weights = {
            node: max(1, ((weight >> shift - 1) + 1) >> 1) for node, weight in weights.items()
        }
        total = sum(weights.values())
    shares = []
    for node in sorted(weights, key=lambda target: target.place):
        taken = mass * probability(weights[node], total) // CERTAIN
        shares.append((node, taken))
        mass -= taken
        total -= weights[node]
    return shares


def _shares(whole: _Node, count: int) -> list[Scaled]:
    """How often each block runs for one run of the function."""
    shares = [_ONE] * count
    pending = [(whole, _ONE)]
    while pending:
        region, scale = pending.pop()
        for node in region.nodes:
            if node.nodes:
                pending.append((node, scale.times(node.runs).times(_fraction(node.mass))))
            else:
                shares[node.place] = scale.times(_fraction(node.mass))
    return shares


def _factor(shares: list[Scaled], fills_54_bits: bool) -> Scaled:
    """What turns the shares into integers. Before 18 the least became 8, if the most then fit."""
    most = max(shares, key=lambda share: share.rank())
    if fills_54_bits:
        return Scaled(1, 54).over(most)
    least = min(shares, key=lambda share: share.rank())
    if most.over(least).rank() < Scaled(3, 60).rank():
        return Scaled(8).over(least)
    return Scaled(1, 64).over(most)


def _fraction(mass: int) -> Scaled:
    return Scaled(mass + 1, -64)
