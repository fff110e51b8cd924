"""Tries the fix on the functions that may need it, and keeps it only where it does good."""

from typing import NamedTuple

from bpfmodel.behaviours import CPU_V4
from bpfmodel.profile import Profile
from bpfspill.cc.faults import is_large, is_miscompiled
from bpfspill.cc.job import Job
from bpfspill.cc.screen import Signs
from bpfspill.cc.trial import Trial, Use, try_ir
from bpfspill.core.fixes.pairs import Planner, rewrite
from bpfspill.llvm.formats.ir import Module, Operation, find_operations


class Treatment(NamedTuple):
    small_ones_too: bool
    raises_locals: bool


# The gentlest first. The others are tried only where it leaves a call or too much stack.
_TREATMENTS = (Treatment(False, True), Treatment(True, True), Treatment(True, False))

Choices = dict[str, Treatment]


class Patient:
    """One module, with what clang alone makes of it."""

    def __init__(self, job: Job, module: Module, before: Trial, allowed: set[str]) -> None:
        self.job, self.module, self.before, self.allowed = job, module, before, allowed
        self.planner = Planner(module, job.clang.release)
        self.operations = find_operations(module)
        self.wrong = [each for each in self.operations if is_miscompiled(job, self.planner, each)]
        # These need a cure whatever it costs.
        self.broken = {each.function for each in self.operations if self._is_broken(each)}
        self._trials: dict[bytes, Trial] = {}

    @property
    def builds_right(self) -> bool:
        """Whether clang's own object will do, so that a cure must cost nothing."""
        calls = {name for use in self.before.uses.values() for name in use.calls}
        return not (self.before.failed or self.wrong or calls - self.allowed)

    def choose(self) -> Choices:
        best: dict[str, tuple[Treatment, Use | None]] = {}
        open_cases = self.broken | self._spilling()
        for treatment in _TREATMENTS:
            uses = self.tried(dict.fromkeys(open_cases, treatment)).uses
            for name in open_cases:
                if name not in best or _is_better(uses.get(name), best[name][1]):
                    best[name] = (treatment, uses.get(name))
            open_cases = {name for name in open_cases if self._needs_more(name, best[name][1])}
        return {
            name: treatment
            for name, (treatment, use) in best.items()
            if name in self.broken or _is_better(use, self.before.uses.get(name))
        }

    def ir(self, choices: Choices) -> bytes:
        def wanted(operation: Operation) -> bool:
            treatment = choices.get(operation.function)
            if not treatment or (operation.form == "call" and operation.op in self.allowed):
                return False
            return treatment.small_ones_too or is_large(operation) or operation in self.wrong

        rewritten = rewrite(
            self.module,
            self.job.clang.release,
            wanted=wanted,
            fixed_frames=[name for name in choices if not choices[name].raises_locals],
            library=self.allowed,
        )
        return rewritten.ir.encode(errors="surrogateescape")

    def tried(self, choices: Choices) -> Trial:
        if not choices:
            return self.before
        ir = self.ir(choices)
        if ir not in self._trials:
            self._trials[ir] = try_ir(self.job, ir)
        return self._trials[ir]

    def left(self, after: Trial) -> dict[str, set[str]]:
        """By function, the operations that are still calls or still wrong, and aren't allowed."""
        found = {name: set(use.calls) for name, use in after.uses.items()}
        # With no object to go by, any that can't be expanded will be a call.
        for operation in self.wrong if after.uses else self.operations:
            if isinstance(self.planner.expansion(operation), str):
                found.setdefault(operation.function, set()).add(operation.op)
        return {name: ops - self.allowed for name, ops in found.items() if ops - self.allowed}

    def deeper(self, after: Trial) -> list[str]:
        before = self.before.uses
        return [n for n, use in after.uses.items() if n in before and use.is_deeper_than(before[n])]

    def too_long(self, choices: Choices, after: Trial) -> str | None:
        """Releases with long jumps refuse one that is out of reach. Older ones cut it short."""
        if Profile(self.job.clang.release, "").has(CPU_V4):
            return None
        return next((n for n, use in after.uses.items() if n in choices and use.is_too_long), None)

    def _is_broken(self, operation: Operation) -> bool:
        use = self.before.uses.get(operation.function)
        if use is None or operation in self.wrong:
            return is_large(operation) or operation in self.wrong
        # The backend refuses a call that it makes up even if the file defines the function.
        is_refused = self.before.failed and operation.op in self.module.functions
        if operation.op not in use.calls and not is_refused:
            return False
        if operation.op not in self.allowed:
            return True
        is_curable = not isinstance(self.planner.expansion(operation), str)
        return operation.form != "call" and (self.before.failed or is_curable)

    def _spilling(self) -> set[str]:
        copying = {each.function for each in self.operations if each.src and is_large(each)}
        if self.before.failed:
            return copying
        return copying & {name for run in self.before.runs for name in Signs(run.output).suspects}

    def _needs_more(self, name: str, use: Use | None) -> bool:
        before = self.before.uses.get(name)
        if name not in self.broken or use is None:
            return False
        return bool(use.calls - self.allowed or (before and use.is_deeper_than(before)))


def _is_better(use: Use | None, other: Use | None) -> bool:
    if use is None or other is None:
        return use is not None
    if use.calls != other.calls:
        return use.calls < other.calls
    return other.is_deeper_than(use) and not use.is_deeper_than(other)
