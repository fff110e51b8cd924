"""The things to measure: a source with the way to compile it, or an object."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bpfmodel.case import Case
from bpfspill.core.inputs.case_source import case_source
from bpfspill.core.inputs.recipe import Recipe
from bpfspill.llvm.compiler import SOURCE_SUFFIXES, Unit, file_unit
from bpfspill.llvm.formats.elf import MAGIC
from bpfspill.system.errors import InputError
from bpfspill.system.process import TIMEOUT

_BITCODE = b"BC\xc0\xde"


class Entry(NamedTuple):
    # Absolute, or a case.
    subject: Path | Case
    # The file as the command spells it, which __FILE__ puts into the program.
    spelling: str = ""
    folder: Path | None = None
    flags: tuple[str, ...] = ()
    llc_flags: tuple[str, ...] | None = None
    opt_options: tuple[str, ...] | None = None
    is_object: bool = False

    @property
    def name(self) -> str:
        return str(self.subject) if isinstance(self.subject, Case) else shown(self.subject)

    @property
    def all_flags(self) -> tuple[str, ...]:
        """What tells this compile from another of the same file."""
        opt = () if self.opt_options is None else ("|", "opt", *self.opt_options)
        llc = () if self.llc_flags is None else ("|", "llc", *self.llc_flags)
        return (*self.flags, *opt, *llc)

    def read(self, size: int = -1) -> bytes:
        assert isinstance(self.subject, Path)
        return _read(self.subject, size)

    def recipe(self, cpu: str | None = None, fix: str = "none", timeout: float = TIMEOUT) -> Recipe:
        """Reads the file, if it is IR."""
        if isinstance(self.subject, Case):
            unit = Unit(case_source(self.subject).encode(), self.flags, folder=self.folder)
        elif self.read(len(_BITCODE)) == _BITCODE:
            unit = Unit(self.subject, self.flags, True, self.folder)
        else:
            unit = file_unit(self.subject, self.flags, self.folder)
            # A name that starts like a flag or a response file stays absolute.
            if not unit.is_ir and not str(Path(self.spelling)).startswith(("-", "@")):
                unit = unit._replace(source=Path(self.spelling))
        return Recipe(
            unit._replace(timeout=timeout), self.llc_flags, self.opt_options, fix
        ).with_cpu(cpu)


class Failure(NamedTuple):
    """An input that couldn't be measured."""

    input: str
    reason: str
    # None if it failed before any compiler was tried.
    llvm: str | None = None
    fix: str = "none"

    def __str__(self) -> str:
        release = f" on {self.llvm}" if self.llvm else ""
        release += f" with {self.fix}" if self.fix != "none" else ""
        named = self.input in self.reason and not release
        return self.reason if named else f"{self.input}{release}: {self.reason}"


def file_entry(path: Path, flags: Sequence[str]) -> Entry:
    start, suffix = _read(path, len(MAGIC)), path.suffix.lower()
    if start == MAGIC or (suffix == ".o" and start != _BITCODE):
        return Entry(path.absolute(), is_object=True)
    if suffix not in SOURCE_SUFFIXES and start != _BITCODE:
        kinds = ", ".join(SOURCE_SUFFIXES)
        raise InputError(f"{path} is not a source ({kinds}), an ELF object or a .json database")
    return Entry(path.absolute(), str(path), Path.cwd(), tuple(flags))


def shown(path: Path | str, folder: Path | None = None) -> str:
    """A file that is named from `folder`, as seen from the working folder if it lies in there."""
    if not path or str(path).startswith("<"):  # Such as <stdin>.
        return str(path)
    return os.path.normpath((folder or Path()) / path).removeprefix(f"{Path.cwd()}/")


def _read(path: Path, size: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
