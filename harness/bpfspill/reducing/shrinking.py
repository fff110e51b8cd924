"""Shrinks an input as far as it goes: C, then its IR, then the case that is left, if one is."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bpfmodel.case import Case
from bpfspill.core.compare.results import Result
from bpfspill.core.inputs.case_source import case_source
from bpfspill.core.inputs.entries import Entry
from bpfspill.core.measure.compiling import Impossible, compile_subject
from bpfspill.core.triage.shrink import simpler_cases
from bpfspill.core.triage.signature import DISAGREEMENT
from bpfspill.llvm.compiler import CompilerDied, optimised_ir, run_clang
from bpfspill.llvm.formats.ir import Module
from bpfspill.llvm.formats.ir.cases import recognise
from bpfspill.llvm.formats.ir.cutting import only_functions
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.reducing.candidate import OutOfTime, Smallest
from bpfspill.reducing.debug_info import with_least_debug_info
from bpfspill.reducing.kept import KeptFault, Source, Text, on_disk
from bpfspill.reducing.reducers import Reducer, llvm_reduce, run_reducer
from bpfspill.reducing.tidy_ir import in_older_dialect, invented_addresses, portable, tidied
from bpfspill.reducing.trim_c import trim, without_preprocessor_flags
from bpfspill.system.errors import InputError, ToolchainError

# Older releases only warn of these, and a reducer would gladly bring them in.
_SOUND_C = tuple(
    f"-Werror={warning}"
    for warning in ("implicit-function-declaration", "implicit-int", "return-type", "uninitialized")
)


class Shrinking:
    """Each step leaves sources that were seen to show the fault, however early it is stopped."""

    def __init__(self, fault: KeptFault, seconds: float) -> None:
        self.fault = fault
        self.deadline = time.monotonic() + seconds
        self.case: Case | None = None
        self.c: str | None = None
        self.ir: str | None = None
        # What the faulty compiler makes of the case, or else of the C, or else of the IR.
        self.result: Result | None = None
        self.tools: list[str] = []
        self.notes: list[str] = []
        self.interrupt: KeyboardInterrupt | None = None

    def run(self, subject: Case | Entry, c_reducer: Reducer | None) -> None:
        if isinstance(subject, Case):
            self._shrink_case(subject)
        else:
            if subject.path.suffix.lower() in (".c", ".i"):
                self._shrink_c(subject, c_reducer)
            source = Text(self.c, ".c") if self.c else self._standing_alone(subject)
            if not self._shrink_as_case(source):
                self._shrink_ir(source)
                if self.ir and not self.c:
                    self._shrink_as_case(Text(self.ir, ".ll"))
        if self.case:
            self.c = case_source(self.case)
            self.ir = None if self.fault.kind == DISAGREEMENT else self.ir_of(self.case)
        if self.source:
            self.result = self.fault.shown_by(self.case or self.source)

    @property
    def source(self) -> Text | None:
        """The C, or else the IR."""
        text = self.c or self.ir
        return Text(text, ".c" if self.c else ".ll") if text else None

    def ir_of(self, source: Source, *front_ends: Toolchain) -> str | None:
        """IR that shows the fault. Newer releases read an older one's, so the oldest goes first."""
        for front_end in front_ends or self._front_ends():
            ir = self._optimised(front_end, source, self.fault.setup.fix)
            if ir and (cut := self._cut(front_end, ir)):
                return cut
        return None

    def _cut(self, front_end: Toolchain, ir: str) -> str | None:
        """As little of a front end's IR as shows the fault, short of reducing the function."""
        cut = only_functions(ir, [self.fault.seen.function])
        least = [with_least_debug_info(cut)] if "!llvm.preserve.access.index" in cut else []
        forms = [*least, cut, ir]
        if front_end.release > self._front_ends()[0].release:
            forms = list(map(in_older_dialect, forms))
        return next(
            filter(None, (tidied(each, self._shows) for each in dict.fromkeys(forms))), None
        )

    def _front_ends(self) -> list[Toolchain]:
        ends = [self.fault.bad, *([self.fault.good] if self.fault.good else [])]
        return sorted(ends, key=lambda toolchain: toolchain.release)

    def _standing_alone(self, entry: Entry) -> Source:
        """A database's entry as IR, with its flags moved into the setup."""
        if entry.given:
            return entry
        texts = [self._optimised(front_end, entry, "none") for front_end in self._front_ends()]
        flags = self.fault.setup._replace(cpu=None).backend_flags(entry)
        before, self.fault = self.fault, _with_flags(self.fault, without_preprocessor_flags(flags))
        for front_end, ir in zip(self._front_ends(), texts, strict=True):
            if ir and (cut := self._cut(front_end, ir)):
                return Text(cut, ".ll")
        if own := texts[self._front_ends().index(self.fault.bad)]:
            return Text(own, ".ll")
        self.fault = before
        return entry

    def _shows(self, ir: str) -> bool:
        return bool(self.fault.shown_by(Text(ir, ".ll")))

    def _optimised(self, front_end: Toolchain, source: Source, fix: str) -> str | None:
        with on_disk(source) as subject, suppress(CompilerDied, InputError, Impossible):
            setup = self.fault.setup._replace(fix=fix)
            given = subject if isinstance(subject, Entry) else {"f": subject}
            compiled = compile_subject(front_end, setup, given, builds=False)
            if not compiled.built.death:
                return optimised_ir(front_end, compiled.unit)
        return None

    def _shrink_as_case(self, source: Source) -> bool:
        fault, case = self.fault, None
        with suppress(InputError, KeyError):
            module = Module(self._optimised(fault.bad, source, "none") or "")
            found = recognise(module, fault.seen.function, fault.setup.profile(fault.bad))
            case = found and found.case
        if case and (result := fault.shown_by(case)):
            self.fault = fault._replace(seen=result)
            self._shrink_case(case)
        return self.case is not None

    def _shrink_case(self, case: Case) -> None:
        self.case = case
        self.tools.append("its parameters")
        with self._stoppable("shrinking the case"):
            for simpler in simpler_cases(case, self.fault.cases_showing):
                self.case = simpler
                if time.monotonic() > self.deadline:
                    raise OutOfTime
        self.fault = self.fault._replace(seen=self.fault.shown_by(self.case) or self.fault.seen)

    def _shrink_c(self, entry: Entry, reducer: Reducer | None) -> None:
        unit = entry.unit().with_flags(*self.fault.setup.clang_flags)
        text = run_clang(self.fault.bad, unit, "-E", "-P").text
        # The text stands alone, so the setup takes over the entry's own flags.
        flags = (*entry.flags, *(entry.llc_flags or ()), *self.fault.setup.flags)
        # A compiler keeps quiet about much in a macro that it warns of once that is expanded.
        kept = tuple(flag for flag in without_preprocessor_flags(flags) if flag != "-Werror")
        alone = _with_flags(self.fault, kept)
        if not alone.shown_by(Text(text, ".c")):
            self.notes.append("Preprocessed, the C doesn't show the fault, so only IR was reduced.")
            return
        strict = _with_flags(alone, (*alone.setup.flags, *_SOUND_C))
        judge = strict if strict.shown_by(Text(text, ".c")) else alone
        halfway = (time.monotonic() + self.deadline) / 2
        smallest = Smallest(text, lambda text: bool(judge.shown_by(Text(text, ".c"))), halfway)
        self.tools.append("dropping declarations and statements")
        with self._stoppable("reducing the C"):
            trim(smallest, self.fault.seen.function)
            if reducer:
                self._run(reducer, smallest)
        self.fault, self.c = alone, smallest.text.rstrip() + "\n"

    def _shrink_ir(self, source: Source) -> None:
        ir = self.ir_of(source)
        if not ir and self.fault.good and not self.fault.grows:
            self.fault = self.fault._replace(good=None)
            ir = self.ir_of(source)
        if not ir:
            self.notes.append("No IR shows the fault, so it seems to arise before the backend.")
            return
        fault = self.fault
        allowed = invented_addresses(ir)

        def keeps_fault(text: str) -> bool:
            return invented_addresses(text) <= allowed and self._shows(portable(text))

        smallest = Smallest(ir, keeps_fault, self.deadline)
        with self._stoppable("reducing the IR"):
            oldest = min(fault.bad, fault.good or fault.bad, key=lambda each: each.release)
            if not self.interrupt:
                self._run(llvm_reduce(oldest), smallest)
        self.ir = tidied(smallest.text, self._shows) or tidied(portable(smallest.text), self._shows)

    def _run(self, reducer: Reducer, smallest: Smallest) -> None:
        self.tools.append(reducer.name)
        if message := run_reducer(reducer, smallest):
            self.notes.append(f"{reducer.name} gave up early: {message}")

    @contextmanager
    def _stoppable(self, activity: str) -> Iterator[None]:
        try:
            yield
        except OutOfTime:
            self.notes.append(f"Time ran out while {activity}; more --seconds may shrink it more.")
        except ToolchainError as error:
            self.notes.append(f"Stopped while {activity}: {error}")
        except KeyboardInterrupt as interrupt:
            self.interrupt = interrupt
            self.notes.append(f"Interrupted while {activity}; it may shrink more.")


def _with_flags(fault: KeptFault, flags: tuple[str, ...]) -> KeptFault:
    return fault._replace(setup=fault.setup._replace(flags=flags))
