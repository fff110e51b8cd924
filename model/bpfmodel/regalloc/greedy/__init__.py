"""Predicts the greedy register allocator and the rewriter that follows it.

`allocator` has the main loop. It takes intervals from the `queue`, with their `weights`, and looks
for room among the `registers` of the `file`, by `eviction` if need be. What doesn't fit is split
(`splitting`) into `pieces`: around a region (`usage`, `placement`, `regions`, `carving`) or within
its block (`windows`). What still doesn't fit goes to the `spiller`, and `spills` records where and
why. `recolouring` and `stores` tidy up, and the `rewriter` puts in the physical registers.

BPF has no register class within another and tracks no sub-register liveness, so LLVM's splitting
around single instructions never applies. Its callee-saved registers cost nothing to use.
"""

from bpfmodel.machine.function import Pass
from bpfmodel.regalloc.greedy.allocator import allocate
from bpfmodel.regalloc.greedy.rewriter import rewrite

PASSES: tuple[Pass, ...] = (Pass("greedy", allocate), Pass("virtregrewriter", rewrite))
