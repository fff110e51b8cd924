"""How often the scheduler gives a real block's order from that block's selected DAG."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from bpfmodel.profile import OutsideModel, Profile
from bpfmodel.schedule import Rules, schedule_function
from bpfspill.core.compare.log import require_modelled
from bpfspill.core.mir_diff import block_differences
from bpfspill.llvm.assertion_build import NoDump, isel_log
from bpfspill.llvm.compiler import CompilerDied, Unit
from bpfspill.llvm.formats.isel_log import LoggedFunction, parse_isel_log
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.system.errors import InputError
from bpfspill.system.workers import Workers


class BlockAccuracy(NamedTuple):
    exact: int = 0
    wrong: int = 0
    outside: int = 0
    # One line for each block that is wrong and each function that is outside the model.
    misses: tuple[str, ...] = ()
    # One line for each file or function that gave no dump, and so no blocks to count.
    unmeasured: tuple[str, ...] = ()
    # Of the LLVM that the dumps came from.
    version: str = ""

    @property
    def blocks(self) -> int:
        return self.exact + self.wrong + self.outside


def measure_blocks(
    toolchain: Toolchain, units: Iterable[Unit], workers: Workers, rules: Rules | None = None
) -> BlockAccuracy:
    """Counts over every block of every function. Those outside the model count as misses."""
    return _total(part for _, part in workers.run(partial(_measure, toolchain, rules), units))


def judge_blocks(
    logged: LoggedFunction, profile: Profile, rules: Rules | None = None
) -> BlockAccuracy:
    real = logged.real
    try:
        require_modelled(logged, profile)
        model = schedule_function(logged.selected, profile, rules)
    except OutsideModel as reason:
        return BlockAccuracy(outside=len(real.blocks), misses=(f"{real.name}: {reason}",))
    misses = tuple(f"{real.name}: {miss}" for miss in block_differences(model, real) if miss)
    return BlockAccuracy(len(real.blocks) - len(misses), len(misses), misses=misses)


def _measure(toolchain: Toolchain, rules: Rules | None, unit: Unit) -> BlockAccuracy:
    try:
        log = isel_log(toolchain, unit)
        functions = parse_isel_log(log.text) if log.text else []
    except (NoDump, InputError, CompilerDied) as error:
        name = "a source text" if isinstance(unit.source, bytes) else unit.source
        return BlockAccuracy(unmeasured=(f"{name}: {error}",))
    profile = Profile(log.release, unit.cpu_on(toolchain))
    failures = tuple(f"{name}: {cause}" for name, cause in log.failures.items())
    judged = (judge_blocks(function, profile, rules) for function in functions)
    return _total([BlockAccuracy(unmeasured=failures, version=log.version), *judged])


def _total(counts: Iterable[BlockAccuracy]) -> BlockAccuracy:
    parts = list(counts)
    return BlockAccuracy(
        sum(part.exact for part in parts),
        sum(part.wrong for part in parts),
        sum(part.outside for part in parts),
        tuple(line for part in parts for line in part.misses),
        tuple(line for part in parts for line in part.unmeasured),
        max((part.version for part in parts), default=""),
    )
