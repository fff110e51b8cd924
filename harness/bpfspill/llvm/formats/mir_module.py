"""Reads the IR at the head of serialised MIR, for the little that machine passes ask of it."""

import re
from functools import cache, partial
from typing import Final

from bpfmodel import mir
from bpfspill.llvm.formats.ir import Function, Module
from bpfspill.llvm.formats.ir.pointers import read_step

_MODULE: Final = re.compile(r"(?:^|\n)--- \|\r?\n(.*?)\n\.\.\.", re.DOTALL)
_LABEL: Final = re.compile(r'label %("[^"]*"|[\w.$-]+)')
_ATTRIBUTES: Final = frozenset(("optsize", "minsize", "optnone"))


def embedded_module(text: str) -> Module | None:
    found = _MODULE.search(text)
    return Module(("\n" + found[1]).replace("\n  ", "\n")) if found else None


def describe(function: Function) -> mir.Ir:
    ends = {label[1:]: block[-1] for label, block in function.blocks.items()}
    return mir.Ir(
        successors={label: tuple(_LABEL.findall(end.text)) for label, end in ends.items()},
        switches=frozenset(label for label, end in ends.items() if end.opcode == "switch"),
        attributes=_ATTRIBUTES.intersection(function.attributes.split()),
        pointer=cache(partial(_pointer, function)),
    )


def _pointer(function: Function, name: str) -> mir.Pointer:
    return mir.Pointer("other")
