"""Tries the strategies in order on each function that needs a change, until it needs no more."""

from typing import NamedTuple

from bpfmodel.outcome import Outcome
from bpfspill.cc.child import Ran
from bpfspill.cc.comparing import grows_little, harms, helps, recompiled
from bpfspill.cc.job import Job
from bpfspill.cc.strategies import STRATEGIES, Request, Strategy
from bpfspill.cc.trial import Draft, Trial
from bpfspill.cc.vetting import vet
from bpfspill.llvm.compiler import WITH_USE_ORDERS, without_asm_use_orders
from bpfspill.llvm.formats.diagnostics import parse_errors
from bpfspill.llvm.formats.ir import Module
from bpfspill.system.errors import InputError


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
        self._front_ends: dict[tuple[str, ...], Ran] = {}
        self._steps: list[Step] = []
        self.own = self.best = Trial(job, Draft(self._ir(())))
        self.changes: list[Change] = []
        self._original = Module(self.own.draft.ir)
        self._defined = list(self._original.functions)
        self._own_needs = self.own.needs(self._defined)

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
                    key = (strategy, name, frozenset(needs))
                    code = self._original.functions.get(name)
                    if helped and key not in tried and strategy.suits(code.text if code else ""):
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
        functions, trial = frozenset(reasons), self.best
        while functions:
            step = Step(strategy, functions)
            try:
                draft, changes = self._drafted(step)
                if not changes or draft == self.best.draft:
                    return
                trial = trial if draft == trial.draft else Trial(self._job, draft)
            except InputError:  # The strategy can't take this IR.
                return
            functions = frozenset(
                name
                for name in changes
                if helps(self.best, trial, name) and self._is_affordable(trial, name)
            )
            if functions != changes.keys():
                continue
            touched = functions
            if strategy.spares_the_others:
                touched |= recompiled(self.best, trial)
            is_allowed = all(
                name in reasons and self._is_affordable(trial, name) for name in touched
            )
            if not is_allowed or harms(self.best, trial):
                return
            different, not_run = vet(self.own, self._reference(step), trial, touched)
            # What fails as it is gets its fix unvetted, with a word about that.
            refused = different | {name for name in not_run if not self._is_needed(name)}
            if not refused:
                self._steps.append(step)
                self.best = trial
                for name in sorted(touched):
                    what = changes.get(name, changes[min(changes)])
                    self.changes.append(Change(name, what, reasons[name], not_run.get(name, "")))
            if refused.isdisjoint(functions):
                return
            functions -= refused

    def _drafted(self, step: Step) -> tuple[Draft, dict[str, str]]:
        flags = self._front_end_flags([step])
        draft, changes = self._applied(step, self._replayed(*flags) if flags else self.best.draft)
        # Flags wouldn't reach llc, and older releases take each only once.
        is_repeated = draft.flags[-1:] and draft.flags[-1] in draft.flags[:-1]
        is_useless = (draft.flags or draft.skipped) and (self._job.command.writes_ir or is_repeated)
        return draft, {} if step.strategy.spares_the_others and is_useless else changes

    def _reference(self, step: Step) -> Module:
        """Clang's own IR, from the front end that the steps ask for."""
        flags = self._front_end_flags([*self._steps, step])
        return Module(self._ir(tuple(flags))) if flags else self._original

    def _is_needed(self, name: str) -> bool:
        return bool(self._own_needs.get(name, {}).keys() - {Outcome.SPILLS})

    def _is_affordable(self, trial: Trial, name: str) -> bool:
        """Bytes that only a budget asks for mustn't cost many instructions."""
        return self._is_needed(name) or grows_little(self.own, trial, name)

    def _applied(self, step: Step, draft: Draft) -> tuple[Draft, dict[str, str]]:
        compiles = [build.compiled for build in self.own.builds]
        library = self._job.settings.allowed_calls
        new, changes = step.strategy.rewrite(
            Request(
                Module(draft.ir),
                step.functions,
                compiles,
                self._job.backends(),
                library,
                not self._job.command.writes_text,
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
