"""Dominators and loops against their definitions, and block frequencies against LLVM's."""

import re
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bpfmodel.machine.build import build
from bpfmodel.machine.dominators import Dominators, PostDominators
from bpfmodel.machine.flow import depth_first
from bpfmodel.machine.frequency import Frequencies
from bpfmodel.machine.loops import Cycles, Loops
from bpfmodel.mir import Block, Function
from bpfmodel.profile import Profile
from bpfspill.llvm.compiler import Unit, backend_log
from bpfspill.llvm.formats.mir import parse_mir


@st.composite
def graphs(draw):
    """Any flow in which every block can be reached, and leads on to the last."""
    count = draw(st.integers(2, 9))
    targets = st.lists(st.integers(1, count - 1), max_size=2)
    edges = [draw(st.permutations(list({n + 1, *draw(targets)}))) for n in range(count - 1)]
    blocks = [Block(n, [], tuple(successors)) for n, successors in enumerate([*edges, []])]
    return build(Function("f", blocks, {}, {}), Profile(22, "v3"))


def reached(start, avoiding=None):
    found = [] if start is avoiding else [start]
    for block in found:
        found += [to for to in block.successors if to not in found and to is not avoiding]
    return found


@given(graphs())
def test_a_block_dominates_what_cannot_be_reached_without_it(function):
    tree, post_tree = Dominators(function), PostDominators(function)
    first, last = function.blocks[0], function.blocks[-1]
    for block in function.blocks:
        for other in function.blocks:
            assert tree.dominates(block, other) == (other not in reached(first, block))
            assert post_tree.dominates(block, other) == (last not in reached(other, block))
        children = tree.children(block)
        assert children == [each for each in depth_first(function) if each in children]


@given(graphs())
def test_a_loop_holds_what_leads_back_to_a_header_that_dominates_it(function):
    tree, loops, cycles = Dominators(function), Loops(function), Cycles(function)
    for header in function.blocks:
        latches = [block for block in header.predecessors if tree.dominates(header, block)]
        assert loops.is_header(header) == bool(latches)
        if latches:
            body = {b for b in function.blocks if set(latches) & set(reached(b, header))}
            assert loops.loop_of(header).members == body | {header}
        comes_back = any(header in reached(successor) for successor in header.successors)
        assert (cycles.loop_of(header) is not None) == comes_back


def tangle(seed):
    """Labels with gotos between them, so many cycles have several entries. Some never end."""
    rng = Random(seed)
    count = rng.randint(3, 12)
    lines = [
        f"l{n}: x = e(x);"
        + "".join(f"if (e(x) > 3) goto l{rng.randrange(count)};" for _ in range(rng.randint(0, 2)))
        for n in range(count)
    ]
    return f"long f{seed}(long x) {{ {' '.join(lines)} {'return x' if seed % 6 else 'goto l1'}; }}"


@pytest.mark.parametrize("release", [17, 23])
def test_frequencies_are_the_compilers_to_the_bit(toolchain, release):
    unit = Unit(("long e(long);" + "\n".join(map(tangle, range(24)))).encode())
    done = backend_log(toolchain(str(release)), unit, "-stop-after=greedy", "-print-machine-bfi")
    # The last listing of each function is the one for the code that was written.
    listings = [part.split(maxsplit=1) for part in done.stderr.split("block-frequency-info: ")[1:]]
    real = {name: [int(n) for n in re.findall(r"int = (\d+)", text)] for name, text in listings}
    functions = [build(each, Profile(release, "v3")) for each in parse_mir(done.stdout.decode())]
    model = {f.name: [Frequencies(f).of_block[b.number] for b in f.blocks] for f in functions}
    assert len(model) == 24
    assert model == real
    cycles = [Cycles(f).loop_of(block) for f in functions for block in f.blocks]
    assert any(cycle and not cycle.is_reducible() for cycle in cycles)
