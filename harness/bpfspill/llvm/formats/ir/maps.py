"""The sizes of a map's key and value, as the debug info of its BTF-style definition gives them."""

import re

from bpfspill.llvm.formats.ir.module import Module
from bpfspill.llvm.formats.ir.tokens import NAME


def declared_size(module: Module, pointer: str, part: str) -> int | None:
    """`part` is "key" or "value". None unless the pointer is to a map that declares it."""
    name = re.search(rf"@{NAME}", pointer)
    variable = name and module.variable(name[0])
    node = variable and re.search(r"!dbg (![0-9]+)", module.text[slice(*variable.span)])
    if not node:
        return None
    definition = _sized(module, _followed(module, module.metadata(node[1]), "var", "type"))
    for member in re.findall(r"![0-9]+", _followed(module, definition, "elements")):
        text = module.metadata(member)
        if f'name: "{part}"' in text or f'name: "{part}_size"' in text:
            pointed_to = _sized(module, _followed(module, text, "baseType", "baseType"))
            if bits := re.search(r"\bsize: ([0-9]+)", pointed_to):
                # A number is written as the length of an array of ints.
                return int(bits[1]) // (8 if f'name: "{part}"' in text else 32)
    return None


def _followed(module: Module, text: str, *fields: str) -> str:
    for field in fields:
        node = re.search(rf"\b{field}: (![0-9]+)", text)
        text = module.metadata(node[1]) if node else ""
    return text


def _sized(module: Module, text: str) -> str:
    """The type behind any typedefs and qualifiers."""
    while text and " size: " not in text:
        text = _followed(module, text, "baseType")
    return text
