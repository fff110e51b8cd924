"""A generated program with the inputs to run it on: what is measured, shrunk and saved."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

# Every command imports this module, and few need the generator.
if TYPE_CHECKING:
    from bpfspill.core.inputs.generator import Inputs, Program


class Sample:
    """Samples compare by identity: hashing a tree takes longer than running it."""

    def __init__(self, program: "Program", inputs: "Sequence[Inputs]") -> None:
        self.program, self.inputs = program, inputs

    @cached_property
    def text(self) -> str:
        from bpfspill.core.inputs.generator.source import program_text

        return program_text(self.program)

    @property
    def source(self) -> str:
        return samples_source([(self.program.entry.name, self)])


def samples_source(named: Iterable[tuple[str, Sample]]) -> str:
    """One C file, in which each sample's names begin with the one given here."""
    from bpfspill.core.inputs.generator.source import with_declarations

    texts = (
        re.sub(rf"\b{sample.program.entry.name}(?=\(|_[gst]\d)", name, sample.text)
        for name, sample in named
    )
    return with_declarations("\n".join(texts))


def owner_of(function: str) -> str:
    """The name of the sample that a function belongs to: that of f7_s2 is f7."""
    return function.partition("_")[0]
