"""Tries the strategies in order on each function that needs a change, until it needs no more."""

from typing import NamedTuple

from bpfmodel.outcome import Outcome, is_more_severe
from bpfspill.cc.child import Ran
from bpfspill.cc.first_look import failures
from bpfspill.cc.job import Job
from bpfspill.cc.strategies import STRATEGIES, Request, Strategy
from bpfspill.cc.trial import Draft, Trial
from bpfspill.core.triage.severity import State, Trend, trend
from bpfspill.core.uses import FunctionUse
from bpfspill.llvm.compiler import WITH_USE_ORDERS, without_asm_use_orders
from bpfspill.llvm.formats.diagnostics import parse_errors
from bpfspill.llvm.formats.ir import Module
from bpfspill.system.errors import InputError


class Change(NamedTuple):
    function: str
    what: str
    why: str


class Step(NamedTuple):
    strategy: Strategy
    functions: frozenset[str]


class Search:
    """Raises InputError if clang's own IR can't be had or measured."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._front_ends: dict[tuple[str, ...], Ran] = {}
        self._steps: list[Step] = []
        self.own = self.best = Trial(job, Draft(self._ir(())))
        self.changes: list[Change] = []
        self._defined = list(Module(self.own.draft.ir).functions)

    @property
    def warnings(self) -> bytes:
        """What the front end says of the source."""
        return self._front_ends[()].messages

    def run(self) -> None:
        """A change can bring out a fault that a crash hid, so the list is gone through again."""
        tried: set[tuple[Strategy, str, frozenset[Outcome]]] = set()
        count = -1
        while count != len(tried):
            count = len(tried)
            for strategy in STRATEGIES:
                reasons = {}
                for name, needs in self.best.needs(self._defined).items():
                    helped = [outcome for outcome in strategy.helps if outcome in needs]
                    if helped and (key := (strategy, name, frozenset(needs))) not in tried:
                        tried.add(key)
                        reasons[name] = needs[helped[0]]
                if reasons:
                    self._try(strategy, reasons)

    def undo(self) -> None:
        self.best, self._steps, self.changes = self.own, [], []

    def with_lines(self) -> Trial:
        """The best draft as it is with -g, which gives each fault its place in the source."""
        if "\n!llvm.dbg.cu = " in self.best.draft.ir:
            return self.best
        try:
            return Trial(self._job, self._replayed("-g"))
        except InputError:
            return self.best

    def _try(self, strategy: Strategy, reasons: dict[str, str]) -> None:
        """Keeps the strategy for the functions that it does good, if it harms no other."""
        functions = frozenset(reasons)
        while functions:
            step = Step(strategy, functions)
            try:
                flags = self._front_end_flags([step])
                start = self._replayed(*flags) if flags else self.best.draft
                draft, changes = self._applied(step, start)
                if not changes or draft == self.best.draft:
                    return
                trial = Trial(self._job, draft)
            except InputError:  # The strategy can't take this IR.
                return
            functions = frozenset(name for name in changes if _helps(self.best, trial, name))
            if functions == changes.keys():
                if not _harms(self.best, trial):
                    self._steps.append(step)
                    self.best = trial
                    self.changes += [Change(n, changes[n], reasons[n]) for n in sorted(changes)]
                return

    def _applied(self, step: Step, draft: Draft) -> tuple[Draft, dict[str, str]]:
        compiles = [build.compiled for build in self.own.builds]
        library = self._job.settings.allowed_calls
        new, changes = step.strategy.rewrite(
            Request(Module(draft.ir), step.functions, compiles, self._job.backends(), library)
        )
        return Draft(new.ir.lstrip(), (*draft.flags, *new.flags)), changes

    def _replayed(self, *flags: str) -> Draft:
        """The steps once more, from a front end that is given further flags."""
        draft = Draft(self._ir((*self._front_end_flags(self._steps), *flags)))
        for step in self._steps:
            draft, _ = self._applied(step, draft)
        return draft

    def _front_end_flags(self, steps: list[Step]) -> list[str]:
        profile = self.own.builds[0].compiled.profile
        return [flag for step in steps for flag in step.strategy.front_end_flags(profile)]

    def _ir(self, flags: tuple[str, ...]) -> str:
        if flags not in self._front_ends:
            self._front_ends[flags] = self._job.again("-S", "-emit-llvm", *WITH_USE_ORDERS, *flags)
        ran = self._front_ends[flags]
        if ran.status or b"\ntarget triple = " not in ran.output:
            errors = parse_errors(ran.messages.decode(errors="replace"))
            raise InputError("clang gives no IR for it" + "".join(f": {e}" for e in errors[:1]))
        return without_asm_use_orders(ran.output.decode(errors="surrogateescape"))


def _helps(before: Trial, after: Trial, name: str) -> bool:
    trends = {_trend(old, new) for old, new in _pairs(before, after, name)}
    return Trend.BETTER in trends and Trend.WORSE not in trends


def _harms(before: Trial, after: Trial) -> bool:
    """A needed change may cost another function some bytes, but not make it fail."""
    return any(
        _trend(old, new) == Trend.WORSE and (not before.faults or (new and failures(new)))
        for name in {name for build in after.builds for name in build.uses}
        for old, new in _pairs(before, after, name)
    )


def _pairs(
    before: Trial, after: Trial, name: str
) -> list[tuple[FunctionUse | None, FunctionUse | None]]:
    builds = zip(before.builds, after.builds, strict=True)
    return [(old.use_of(name), new.use_of(name)) for old, new in builds]


def _trend(before: FunctionUse | None, after: FunctionUse | None) -> Trend:
    """A function that is still broken has come a step further if it has lost a fault."""
    found = trend(before and State.of(before.figures), after and State.of(after.figures))
    if found != Trend.STILL_FAILS:
        return found
    assert before and after
    if before.outcome != after.outcome:
        return Trend.BETTER if is_more_severe(before.outcome, after.outcome) else Trend.WORSE
    old, new = ({(f.kind, f.callee) for f in failures(use)} for use in (before, after))
    return Trend.BETTER if new < old else found
