"""Tries the strategies in order on each function that needs a change, until it needs no more."""

import gc
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from bpfmodel.outcome import Outcome
from bpfspill.cc.comparing import grows_little, harms, helps, keeps_bounds, recompiled
from bpfspill.cc.job import Job
from bpfspill.cc.strategies import STRATEGIES, Request, Strategy
from bpfspill.cc.trial import Draft, Trial
from bpfspill.cc.vetting import Vetted, vet
from bpfspill.core.fixes.miscompiles import with_marks
from bpfspill.core.fixes.shrinking import Memo
from bpfspill.core.verifier.kernels import DEFAULT_LINUX
from bpfspill.llvm.compiler import WITH_USE_ORDERS, without_asm_use_orders
from bpfspill.llvm.formats.diagnostics import parse_errors
from bpfspill.llvm.formats.ir import Module
from bpfspill.system.errors import InputError

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
# Few objects hold so much text that the collector, which counts them, would wait too long.
_LARGE_IR = 1 << 23


class Change(NamedTuple):
    function: str
    what: str
    why: str
    # Why the function couldn't be run beside the original; empty if it was.
    not_run: str = ""


class Step(NamedTuple):
    strategy: Strategy
    functions: frozenset[str]


class Search:
    """Raises InputError if clang's own IR can't be had or measured."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._irs: dict[tuple[str, ...], str] = {}
        self._messages: list[bytes] = []
        self._steps: list[Step] = []
        self.own = self.best = Trial(job, Draft(self._ir(())))
        self.changes: list[Change] = []
        self._original = Module(self.own.draft.ir)
        self._defined = list(self._original.functions)
        self._own_needs = self.own.needs(self._defined)
        self._memo: Memo = {}
        self._tried: set[tuple[Strategy, str, frozenset[Outcome]]] = set()
        # The functions that are run after every step, and not only at the end.
        self._doubted: set[str] = set()

    @property
    def warnings(self) -> bytes:
        """What the front end says of the source."""
        return self._messages[0]

    def run(self) -> None:
        """Running a function takes longer than a step, so it waits until the steps are done.

        A function that then differs starts again, and is run after each.
        """
        # The process starts with the collector off, and each draft leaves cycles behind.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()
        while True:
            self._go_through_the_list()
            unvetted = {change.function for change in self.changes} - self._doubted
            vetted = self._vet(self._steps, self.best, unvetted)
            if not (refused := self._refused(vetted)):
                self.changes = _with_reasons(self.changes, vetted)
                return
            self._doubted |= refused
            self._take_back(refused)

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

    def _go_through_the_list(self) -> None:
        """A change can bring out a fault that a crash hid, so it is gone through again."""
        count = -1
        while count != len(self._tried):
            count = len(self._tried)
            for entry in STRATEGIES:
                rivals = (entry,) if isinstance(entry, Strategy) else entry
                reasons = [self._reasons(strategy) for strategy in rivals]
                steps = [Step(s, frozenset(r)) for s, r in zip(rivals, reasons, strict=True) if r]
                if steps:
                    self._try(steps, {name: why for each in reasons for name, why in each.items()})
                    if len(self.own.draft.ir) > _LARGE_IR:
                        gc.collect()

    def _reasons(self, strategy: Strategy) -> dict[str, str]:
        """The functions that the strategy may help and is new to, each with its need."""
        reasons = {}
        for name, needs in self.best.needs(self._defined).items():
            helped = [outcome for outcome in strategy.helps if outcome in needs]
            key, code = (strategy, name, frozenset(needs)), self._original.functions.get(name)
            if helped and key not in self._tried and strategy.suits(code.text if code else ""):
                self._tried.add(key)
                if not strategy.needs_spills or self.best.spills_in(name):
                    reasons[name] = needs[helped[0]]
        return reasons

    def _try(self, steps: list[Step], reasons: dict[str, str]) -> None:
        """Keeps a strategy for the functions that it does good, if it harms no other."""
        trials = {self.best.draft: self.best}
        if len(steps) > 1:
            steps = self._shared_out(steps, trials)
        while steps:
            trial, changes = self._tried_out(steps, trials)
            touched = functions = self._helped(trial, changes)
            if functions and functions == changes.keys():
                if steps[0].strategy.spares_the_others:
                    touched |= recompiled(self.best, trial)
                is_allowed = all(n in reasons and self._is_affordable(trial, n) for n in touched)
                if not is_allowed or harms(self.best, trial):
                    return
                vetted = self._vet([*self._steps, *steps], trial, touched & self._doubted)
                if not (refused := self._refused(vetted)):
                    self._steps, self.best = [*self._steps, *steps], trial
                    what = dict.fromkeys(touched, changes[min(changes)]) | changes
                    made = [Change(name, what[name], reasons[name]) for name in sorted(touched)]
                    self.changes += _with_reasons(made, vetted)
                if refused.isdisjoint(functions):
                    return
                functions -= refused
            steps = _only_for(functions, steps)

    def _shared_out(self, rivals: list[Step], trials: dict[Draft, Trial]) -> list[Step]:
        """Of those that make a function pass, or else of all, it goes to the one that cuts most."""
        best: dict[str, tuple[bool, bool, int, int]] = {}
        for number, step in enumerate(rivals):
            trial, changes = self._tried_out([step], trials)
            needs = trial.needs(self._defined)
            for name in self._helped(trial, changes):
                fails = bool(needs.get(name, {}).keys() - {Outcome.SPILLS})
                gives_way = step.strategy.is_last_resort and not fails
                result = fails, gives_way, trial.stack_of(name) or 0, number
                best[name] = min(result, best.get(name, result))
        return [
            won
            for number, step in enumerate(rivals)
            for won in _only_for({name for name in best if best[name][-1] == number}, [step])
        ]

    def _tried_out(
        self, steps: list[Step], trials: dict[Draft, Trial]
    ) -> tuple[Trial, dict[str, str]]:
        """The best draft with the steps, and what they do to each function."""
        try:
            draft, changes = self._drafted(steps)
            if changes and draft not in trials:
                trials[draft] = Trial(self._job, draft)
        except InputError:  # The strategy can't take this IR.
            return self.best, {}
        return trials[draft] if changes else self.best, changes

    def _helped(self, trial: Trial, names: Iterable[str]) -> frozenset[str]:
        return frozenset(
            name
            for name in names
            if helps(self.best, trial, name) and self._is_affordable(trial, name)
        )

    def _drafted(self, steps: list[Step]) -> tuple[Draft, dict[str, str]]:
        flags, changes = self._front_end_flags(steps), dict[str, str]()
        draft = self._replayed(*flags) if flags else self.best.draft
        for step in steps:
            draft, own = self._applied(step, draft)
            changes |= own
        # Flags wouldn't reach llc, and older releases take each only once.
        is_repeated = draft.flags[-1:] and draft.flags[-1] in draft.flags[:-1]
        is_useless = (draft.flags or draft.skipped) and (self._job.command.writes_ir or is_repeated)
        return draft, {} if steps[0].strategy.spares_the_others and is_useless else changes

    def _vet(self, steps: list[Step], trial: Trial, functions: Iterable[str]) -> Vetted:
        """Against clang's own IR, from the front end that the steps ask for."""
        flags = self._front_end_flags(steps)
        reference = Module(self._ir(tuple(flags))) if flags else self._original
        return vet(self.own, reference, trial, sorted(functions))

    def _refused(self, vetted: Vetted) -> set[str]:
        """What fails as it is gets its fix unvetted, with a word about that."""
        return vetted.different | {name for name in vetted.not_run if not self._is_needed(name)}

    def _take_back(self, names: set[str]) -> None:
        """A flag holds for all functions, so with one all start again."""
        if self.best.draft.flags or self._front_end_flags(self._steps):
            names = {*self._defined, *names}
        self._steps = _only_for({*self._defined} - names, self._steps)
        self.changes = [change for change in self.changes if change.function not in names]
        self._tried = {key for key in self._tried if key[1] not in names}
        self.best = Trial(self._job, self._replayed()) if self._steps else self.own

    def _is_needed(self, name: str) -> bool:
        return bool(self._own_needs.get(name, {}).keys() - {Outcome.SPILLS})

    def _is_affordable(self, trial: Trial, name: str) -> bool:
        """Bytes that only a budget asks for mustn't cost many instructions, or a kernel."""
        if self._is_needed(name):
            return True
        return grows_little(self.own, trial, name) and keeps_bounds(self.own, trial, name)

    def _applied(self, step: Step, draft: Draft) -> tuple[Draft, dict[str, str]]:
        compiles = [build.compiled for build in self.own.builds]
        library = self._job.settings.allowed_calls
        module = Module(draft.ir)
        module.whole = self._original  # What has been looked up in that still holds.
        new, changes = step.strategy.rewrite(
            Request(
                module,
                step.functions,
                compiles,
                self._job.backends,
                library,
                not self._job.command.writes_text,
                self._job.settings.linux or DEFAULT_LINUX,
                self._memo,
            )
        )
        return Draft(
            new.ir.lstrip(), (*draft.flags, *new.flags), draft.skipped | new.skipped
        ), changes

    def _replayed(self, *flags: str) -> Draft:
        """The steps once more, from a front end that is given further flags."""
        draft = Draft(self._ir((*self._front_end_flags(self._steps), *flags)))
        for step in self._steps:
            draft, _ = self._applied(step, draft)
        return draft

    def _front_end_flags(self, steps: Sequence[Step]) -> list[str]:
        profile = self.own.builds[0].compiled.profile
        return [flag for step in steps for flag in step.strategy.front_end_flags(profile)]

    def _ir(self, flags: tuple[str, ...]) -> str:
        if flags not in self._irs:
            backend = self._job.backends[0]
            self._irs[flags] = with_marks(backend, lambda more: self._front_end(flags + more))
        return self._irs[flags]

    def _front_end(self, flags: tuple[str, ...]) -> str:
        ran = self._job.again("-S", "-emit-llvm", *WITH_USE_ORDERS, *flags)
        self._messages.append(ran.messages)
        if ran.status or b"\ntarget triple = " not in ran.output:
            errors = parse_errors(ran.messages.decode(errors="replace"))
            raise InputError("clang gives no IR for it" + "".join(f": {e}" for e in errors[:1]))
        return without_asm_use_orders(ran.output.decode(errors="surrogateescape"))


def _only_for(names: Set[str], steps: list[Step]) -> list[Step]:
    narrowed = (step._replace(functions=step.functions.intersection(names)) for step in steps)
    return [step for step in narrowed if step.functions]


def _with_reasons(changes: list[Change], vetted: Vetted) -> list[Change]:
    return [c._replace(not_run=vetted.not_run.get(c.function, c.not_run)) for c in changes]
