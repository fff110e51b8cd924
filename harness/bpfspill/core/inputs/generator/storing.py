"""Turns a sample into JSON's lists and objects, and back."""

from typing import Any

from bpfspill.core.inputs.generator import tree
from bpfspill.core.inputs.generator.inputs import Inputs
from bpfspill.core.inputs.generator.integers import SIGNED, UNSIGNED, Int

_TYPES = {kind.name: kind for kind in (*UNSIGNED.values(), *SIGNED.values())}
_NODES = {
    name: node
    for name, node in {**vars(tree), "Inputs": Inputs}.items()
    if isinstance(node, type) and issubclass(node, tuple)
}


def stored(value: object) -> object:
    """A node becomes an object whose one key names its class."""
    match value:
        case Int():
            return {"Int": value.name}
        case tree.Storage():
            return {"Storage": value.name}
        case bytes():
            return {"bytes": value.hex()}
        case tuple() | list():
            parts, name = [stored(part) for part in value], type(value).__name__
            return {name: parts} if name in _NODES else parts
    return value


def restored(data: Any) -> Any:
    """Raises KeyError, TypeError or ValueError for what `stored` didn't write."""
    if isinstance(data, list):
        return tuple(map(restored, data))
    if not isinstance(data, dict):
        return data
    ((name, content),) = data.items()
    if name == "Int":
        return _TYPES[content]
    if name == "Storage":
        return tree.Storage[content]
    return bytes.fromhex(content) if name == "bytes" else _NODES[name](*restored(content))
