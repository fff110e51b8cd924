"""A compile that gave no result."""

from typing import NamedTuple

from bpfspill.system.errors import InputError, SourceError


class Skipped(NamedTuple):
    """A combination that can't exist, or a source that the front end refuses."""

    input: str | None
    llvm: str
    cpu: str
    fix: str
    reason: str
    # Whether it is the input that is at fault.
    refused: bool = False

    def as_error(self) -> InputError:
        return (SourceError if self.refused else InputError)(self.reason)
