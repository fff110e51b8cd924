"""Finds, fetches and probes compilers."""

from bpfspill.llvm.specs import DEFAULT_RELEASE
from bpfspill.llvm.toolchains.resolve import expand_specs, resolve, resolve_all
from bpfspill.llvm.toolchains.toolchain import Abilities, Toolchain

__all__ = ["DEFAULT_RELEASE", "Abilities", "Toolchain", "expand_specs", "resolve", "resolve_all"]
