"""Finds, fetches and probes compilers."""

from bpfspill.specs import DEFAULT_RELEASE
from bpfspill.toolchains.resolve import expand_specs, resolve, resolve_all
from bpfspill.toolchains.toolchain import Abilities, Toolchain

__all__ = ["DEFAULT_RELEASE", "Abilities", "Toolchain", "expand_specs", "resolve", "resolve_all"]
