"""Cuts a memory operation into pieces, and makes a load and a store for each."""

from bpfmodel import behaviours
from bpfmodel.lower import ops
from bpfmodel.lower.bits import common_alignment, wrap
from bpfmodel.lower.combine.chains import SEARCH_LIMIT
from bpfmodel.lower.fold import cast, offset_by, truncate, with_constant
from bpfmodel.lower.graph import Graph
from bpfmodel.lower.known import inferred_alignment
from bpfmodel.lower.ops import Access, Op
from bpfmodel.lower.optimise import constant_value, splat
from bpfmodel.lower.program import Address, Intrinsic
from bpfmodel.lower.stretch import Gap
from bpfmodel.lower.target import MAX_OFFSET, Target
from bpfmodel.mir import Local


def _pieces(target: Target, call: Intrinsic, align: int) -> list[tuple[int, int]]:
    """Predicts findOptimalMemOpLowering: the offset and size of each access.

    The widest size is used as often as it fits. The rest takes one piece for each of its binary
    digits or, where pieces may overlap, one piece that ends at the last byte. A list that is over
    the store limit is cut short.
    """
    allowed = min(align, 8) if target.has(behaviours.PIECES_FOLLOW_ALIGNMENT) else 8
    widest = min(allowed, 1 << (call.size.bit_length() - 1))
    count, rest = divmod(call.size, widest)
    pieces = [(index * widest, widest) for index in range(min(count, target.store_limit + 1))]
    may_overlap = call.op != "memmove" or target.has(behaviours.MEMMOVE_PIECES_OVERLAP)
    if rest and target.misaligned and may_overlap:
        last = 1 << (rest - 1).bit_length()
        return [*pieces, (call.size - last, last)]
    return pieces + [(call.size - rest % (2 * size), size) for size in (4, 2, 1) if rest & size]


def repeated(graph: Graph, byte: Op, size: int) -> Op:
    """Predicts getMemsetValue. Only zero counts as an immediate that a store can hold."""
    width = size * 8
    if byte.kind == ops.CONSTANT:
        kind = ops.OPAQUE if byte.number else ops.CONSTANT
        return graph.leaf(kind, width, wrap(splat(byte.number, size), width))
    if size == 1:
        return byte
    return with_constant(graph, ops.MUL, cast(graph, ops.ZERO_EXTEND, byte, width), splat(1, size))


class Inliner:
    """Predicts getMemcpyLoadsAndStores, getMemmoveLoadsAndStores and getMemsetStores."""

    def __init__(self, graph: Graph, call: Intrinsic, dst: Op, src: Op) -> None:
        self.graph = graph
        self.call = call
        self.dst = dst
        self.src = src
        target, source = graph.target, call.src
        self.reads_constant = (
            source is not None
            and source.buffer.kind == "const"
            and target.has(behaviours.READS_CONSTANT_STRUCTS)
        )
        self.dst_align = call.dst.align
        self.src_align = self.dst_align if source is None else source.align
        if not target.has(behaviours.PIECES_FOLLOW_ALIGNMENT):
            self.dst_align = self.src_align = min(self.dst_align, self.src_align)
        self.src_align = max(self.src_align, inferred_alignment(graph, src))
        align = self.dst_align if self.reads_constant else min(self.dst_align, self.src_align)
        self.pieces = _pieces(
            target, call, 8 if dst.kind == ops.FRAME or target.misaligned else align
        )

    def leave_gap(self) -> Gap | None:
        """Drops the middle pieces where `stretch.fill_gap` can put them back exactly."""
        graph, call, source = self.graph, self.call, self.call.src
        size = self.pieces[0][1]
        src_offset = 0 if source is None else source.offset
        if source is not None and source.buffer.kind == "const":
            return None  # Each piece has a value of its own.
        if max(src_offset, call.dst.offset) + call.size > MAX_OFFSET:
            return None  # Some offsets need an instruction of their own.
        # Addresses within a local's alignment are ORs, which are rewritten in another order.
        within_alignment = max([1] + [local.align // size for local in graph.frame.values()])
        first, end = within_alignment + 2, call.size // size - 1
        if first + 2 > end:
            return None  # There is too little to save.
        if 2 * len(self.pieces) > SEARCH_LIMIT:
            return None  # Pruning would stop part of the way through the pieces.
        if call.op == "memmove":
            if len(self.pieces) <= graph.alias_operand_limit:
                return None  # The alias search treats each store differently.
            # The loads' TokenFactor must still count as too large when it has lost the gap.
            graph.alias_operand_limit = 2
        del self.pieces[first:end]
        offset = (first - 1) * size
        return Gap(src_offset + offset, call.dst.offset + offset, size, end - first)

    def chains(self) -> list[Op]:
        if self.dst.kind == ops.FRAME:
            self._realign_local()
        source = self.call.src
        if source is None:
            return self._fill()
        if self.call.op == "memmove":
            return self._move(source)
        return self._copy_constant() if self.reads_constant else self._copy(source)

    def _realign_local(self) -> None:
        frame, widest = self.graph.frame, self.pieces[0][1]
        local = frame[self.dst.number]
        self.dst_align = max(self.dst_align, widest)
        frame[self.dst.number] = Local(local.size, max(local.align, widest))

    def _copy(self, source: Address) -> list[Op]:
        chains: list[Op] = []
        for offset, size in self.pieces:
            width = max(size * 8, self.graph.target.narrowest)
            load = self._load(source, offset, size, width)
            chains += [load, self._store(self.graph.root, load, offset, size)]
        return chains

    def _move(self, source: Address) -> list[Op]:
        loads = [self._load(source, offset, size, size * 8) for offset, size in self.pieces]
        loaded = self.graph.token_factor(loads)
        return [
            self._store(loaded, loads[index], offset, size)
            for index, (offset, size) in enumerate(self.pieces)
        ]

    def _copy_constant(self) -> list[Op]:
        graph = self.graph
        stores: list[Op] = []
        for offset, size in self.pieces:
            value = graph.constant(constant_value(offset, size, graph.target.big_endian), size * 8)
            stores.append(self._store(graph.root, value, offset, size))
        return stores

    def _fill(self) -> list[Op]:
        graph = self.graph
        widest = repeated(graph, self.src, self.pieces[0][1])
        stores: list[Op] = []
        for offset, size in self.pieces:
            is_free = graph.target.free_casts or size * 8 == widest.width
            value = (
                truncate(graph, widest, size * 8) if is_free else repeated(graph, self.src, size)
            )
            stores.append(self._store(graph.root, value, offset, size))
        return stores

    def _piece_alignment(self, align: int, offset: int, is_store: bool) -> int:
        keeps_base = is_store
        if self.call.op == "memmove":
            keeps_base = self.graph.target.has(behaviours.MEMMOVE_KEEPS_BASE_ALIGNMENT)
        return align if keeps_base else common_alignment(align, offset)

    def _load(self, source: Address, offset: int, size: int, width: int) -> Op:
        align = self._piece_alignment(self.src_align, offset, False)
        flags = source.buffer.load_flags()
        pointer = offset_by(self.graph, self.src, offset)
        return self.graph.load(width, self.graph.root, pointer, Access(size, align, offset, flags))

    def _store(self, chain: Op, value: Op, offset: int, size: int) -> Op:
        align = self._piece_alignment(self.dst_align, offset, True)
        pointer = offset_by(self.graph, self.dst, offset)
        return self.graph.store(chain, value, pointer, Access(size, align, offset, ()))
