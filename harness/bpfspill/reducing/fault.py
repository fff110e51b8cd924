"""The fault that a reduction must keep, told apart from any other failure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from bpfmodel.case import Case
from bpfspill.bisecting.badness import DEATHS, outcome, worst
from bpfspill.bisecting.observing import Subject, case_results, is_case, results_on, unit_of
from bpfspill.checking.observation import is_runnable
from bpfspill.checking.setup import Setup
from bpfspill.core.compare.results import Result
from bpfspill.core.fixes.apply import prepare
from bpfspill.core.oracle.execute import wrong_behaviour
from bpfspill.llvm.compiler import CompilerDied, build
from bpfspill.llvm.formats.elf import read_object
from bpfspill.llvm.toolchains import Toolchain
from bpfspill.reducing.marks import DISAGREEMENT, mechanism, symptoms
from bpfspill.system.errors import InputError


class Text(NamedTuple):
    """A source file that exists only in memory."""

    content: str
    suffix: str


Source = Subject | Text


class Fault(NamedTuple):
    # An outcome, or DISAGREEMENT.
    kind: str
    setup: Setup
    bad: Toolchain
    # Must stay free of the fault, so that a regression stays that regression.
    good: Toolchain | None
    # The faulty function of the input, as `bad` compiles it.
    seen: Result
    symptoms: object = None
    mechanism: object = None

    def seen_in(self, subject: Subject, result: Result) -> "Fault":
        """The fault as this function of this input has it."""
        marks = self.bad, self.setup, subject, result, self.kind
        return self._replace(seen=result, symptoms=symptoms(*marks), mechanism=mechanism(*marks))

    def shown_by(self, source: Source) -> Result | None:
        """The function of `source` that has this very fault. It needn't be a valid source."""
        with on_disk(source) as subject, suppress(InputError, CompilerDied):
            for result in self._results(self.bad, subject):
                if self._is_same(result, subject):
                    others = self._results(self.good, subject) if self.good else ()
                    return None if any(map(self.taints, others)) else result
        return None

    def cases_showing(self, cases: Sequence[Case]) -> list[Case]:
        def judged(toolchain: Toolchain, cases: Sequence[Case]) -> Iterator[tuple[Case, Result]]:
            setup = self.setup._replace(schedule=True)
            results = case_results(toolchain, setup, cases, self.kind == DISAGREEMENT)
            return ((result.case, result) for result in results if result.case)

        kept = [case for case, result in judged(self.bad, cases) if self._is_same(result, case)]
        if self.good and kept:
            return [case for case, result in judged(self.good, kept) if not self.taints(result)]
        return kept

    def on(self, toolchain: Toolchain, source: Source) -> Result | None:
        """What a toolchain makes of the function; None if it can't compile it."""
        with on_disk(source) as subject, suppress(InputError):
            results = self._results(toolchain, subject)
            return worst(list(filter(self._is_in_place, results)) or results)
        return None

    def taints(self, result: Result) -> bool:
        """Whether the result keeps its compiler from being a good one."""
        assert result.real
        if self.kind == DISAGREEMENT:
            return result.agrees is False
        faulty = outcome(result) in DEATHS or self.kind in result.real.problems
        return faulty and self._is_in_place(result)

    def _results(self, toolchain: Toolchain, subject: Subject) -> tuple[Result, ...]:
        results = results_on(toolchain, self.setup, subject, self.kind == DISAGREEMENT)
        if self.kind == "miscompile" and is_case(self.seen) and isinstance(subject, Path):
            return (self._executed(toolchain, subject, results[0]),)
        return results

    def _executed(self, toolchain: Toolchain, path: Path, result: Result) -> Result:
        """A case's own IR is run as the case is: not all wrong code shows otherwise."""
        assert self.seen.case and result.real
        if not is_runnable(result.real):
            return result
        unit = prepare(toolchain, unit_of(self.setup, path), self.setup.fix)
        elf = read_object(build(toolchain, unit).object)
        strict = self.setup.fix != "misaligned"
        if not wrong_behaviour(self.seen.case, elf, elf.functions["f"], None, strict):
            return result
        return result._replace(real=result.real._replace(problems=("miscompile",)))

    def _is_in_place(self, result: Result) -> bool:
        return is_case(result) or result.function == self.seen.function or outcome(result) in DEATHS

    def _is_same(self, result: Result, subject: Subject) -> bool:
        shows = (
            result.agrees is False if self.kind == DISAGREEMENT else outcome(result) == self.kind
        )
        marks = self.bad, self.setup, subject, result, self.kind
        return (
            shows
            and self._is_in_place(result)
            and symptoms(*marks) == self.symptoms
            # More is known of a case than of a file, so their mechanisms go by other names.
            and (is_case(result) != is_case(self.seen) or mechanism(*marks) == self.mechanism)
        )


@contextmanager
def on_disk(source: Source) -> Iterator[Subject]:
    if not isinstance(source, Text):
        yield source
        return
    with TemporaryDirectory(prefix="bpfspill-") as folder:
        path = Path(folder, f"reduced{source.suffix}")
        path.write_text(source.content, "utf-8", "surrogateescape")
        yield path
