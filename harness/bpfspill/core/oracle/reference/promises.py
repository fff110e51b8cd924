"""What attributes and metadata promise of a value: noundef, nonnull, range and align."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from bpfspill.core.oracle.reference.values import (
    POISON,
    Address,
    Discarded,
    Value,
    bits_of,
    describe,
    is_undefined,
    ones,
)
from bpfspill.llvm.formats.ir import Module, Type

_NUMBER = re.compile(r"(?<![\w!])-?[0-9]+|true|false")


class Promise(NamedTuple):
    is_defined: bool = False
    is_nonnull: bool = False
    align: int = 1
    # Each is its first value and its length, and may wrap round.
    ranges: tuple[tuple[int, int], ...] = ()
    mask: int = 0

    def kept(self, value: Value) -> Value:
        """The value itself, or poison if it breaks the promise. With noundef that is undefined."""
        if isinstance(value, list):
            return [self.kept(member) for member in value]
        if not self.allows(value):
            value = POISON
        if self.is_defined and type(value) is not int and is_undefined(value):
            raise Discarded(f"a noundef value is {describe(value)}")
        return value

    def allows(self, value: Value) -> bool:
        if type(value) is int:
            return (
                not value % self.align
                and (value != 0 or not self.is_nonnull)
                and (not self.ranges or any(value - at & self.mask < n for at, n in self.ranges))
            )
        if value is POISON or self.ranges:
            return False
        known, mask, _ = bits_of(value)
        may_be_null = not known and not isinstance(value, Address)
        return not (known | mask) % self.align and not (self.is_nonnull and may_be_null)


NO_PROMISE = Promise()


def promise_of(held: Type, attributes: Iterable[str]) -> Promise:
    """From those of a parameter, an argument or a result."""
    promise = NO_PROMISE
    for word in attributes:
        if word == "noundef":
            promise = promise._replace(is_defined=True)
        elif word == "nonnull":
            promise = promise._replace(is_nonnull=True)
        elif word.startswith("dereferenceable("):
            promise = promise._replace(is_defined=True, is_nonnull=not held.address_space)
        elif word.startswith("align ") and held.kind == "pointer":
            promise = promise._replace(align=int(word.removeprefix("align ")))
        elif word.startswith("range("):
            mask = ones((held.parts[0] if held.parts else held).bits)
            ends = [{"true": 1, "false": 0}.get(n) or _number(n) for n in _NUMBER.findall(word)]
            ranges = [(a & mask, b - a & mask) for a, b in zip(ends[::2], ends[1::2], strict=True)]
            promise = promise._replace(ranges=tuple(ranges), mask=mask)
    return promise


def as_attributes(module: Module, attachments: Mapping[str, str]) -> list[str]:
    """An instruction's metadata, spelled as the attributes that promise the same."""
    words = [kind for kind in ("noundef", "nonnull") if kind in attachments]
    if "dereferenceable" in attachments:
        words.append("dereferenceable()")
    if "range" in attachments:
        words.append(f"range({module.metadata(attachments['range'])})")
    if "align" in attachments:
        words += [f"align {n}" for n in _NUMBER.findall(module.metadata(attachments["align"]))]
    return words


def _number(text: str) -> int:
    return 0 if text == "false" else int(text)
