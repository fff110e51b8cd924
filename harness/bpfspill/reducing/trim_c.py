"""Cuts preprocessed C down to the declarations, statements and members that the fault needs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from bpfspill.reducing.candidate import Smallest

_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|^[ \t]*#.*|\w+|\S""", re.MULTILINE)
_WITH_VALUE = (
    "-I",
    "-D",
    "-U",
    "-include",
    "-imacros",
    "-isystem",
    "-iquote",
    "-idirafter",
    "-MF",
    "-MT",
    "-MQ",
)
_WITHOUT_VALUE = ("-MD", "-MMD", "-MP")
_EXPORTED = re.compile(r"^(?!.*\bstatic\b)\w.*?(\w+)\s*\([^;{}()]*\)\s*\{", re.MULTILINE)
_BLOCK_FOLLOWS = (")", "else", ";", "{", "}", ":")

Span = tuple[int, int]


def without_preprocessor_flags(flags: Sequence[str]) -> tuple[str, ...]:
    return tuple(
        flag
        for previous, flag in zip(["", *flags], flags, strict=False)
        if previous in ("-mllvm", "-Xclang")
        or not (previous in _WITH_VALUE or flag.startswith(_WITH_VALUE) or flag in _WITHOUT_VALUE)
    )


def trim(smallest: Smallest, function: str) -> None:
    before = None
    while before != smallest.text:
        before, depth = smallest.text, 0
        while spans := _drop_unreachable(smallest, function, depth):
            _drop_runs(smallest, spans)
            depth += 1
    smallest.offer(re.sub(r"\n\s*\n", "\n", smallest.text).lstrip())


def _drop_unreachable(smallest: Smallest, function: str, depth: int) -> list[Span]:
    """Gives the items at `depth` that are left."""
    if not smallest.offer(_reachable(smallest.text, [function])):
        smallest.offer(_reachable(smallest.text, _EXPORTED.findall(smallest.text)))
    return list(_items(smallest.text, depth))


def _drop_runs(smallest: Smallest, spans: list[Span]) -> None:
    """Long runs first, and from the end, as what comes late uses what comes early."""
    length = len(spans)
    while length:
        for end in range(len(spans), 0, -length):
            start = max(0, end - length)
            text = smallest.text
            for first, last in reversed(spans[start:end]):
                text = text[:first] + text[last:]
            removed = len(smallest.text) - len(text)
            if smallest.offer(text):
                spans[start:] = [(first - removed, last - removed) for first, last in spans[end:]]
        length = min(length // 2, len(spans))


def _items(text: str, depth: int) -> Iterator[Span]:
    """The declarations and statements that lie inside `depth` pairs of braces."""
    # For each open bracket, whether closing it ends an item.
    opened: list[tuple[str, bool]] = []
    braces, start, previous = 0, 0, ";"
    tokens = list(_TOKEN.finditer(text))
    for token, following in zip(tokens, [*(t[0] for t in tokens[1:]), ""], strict=False):
        word = token[0]
        ends = word == ";" or word.lstrip().startswith("#")
        if word in "({":
            opened.append((word, word == "{" and previous in _BLOCK_FOLLOWS))
            braces += word == "{"
            if word == "{" and braces == depth:
                start = token.end()
        elif word in ")}" and opened:
            bracket, ends = opened.pop()
            braces -= bracket == "{"
            ends = ends and following not in ("else", ";", ")", ",")
        if ends and braces == depth and (not opened or opened[-1][0] == "{"):
            yield start, token.end()
            start = token.end()
        previous = word


def _reachable(text: str, roots: list[str]) -> str:
    """Only the declarations that the roots name, and those that they name in turn.

    It goes by spelling, so it is a guess; but it clears a kernel's headers away in one test.
    """
    items = [text[start:end] for start, end in _items(text, 0)]
    declaring: dict[str, list[int]] = defaultdict(list)
    for index, item in enumerate(items):
        for name, defines in _names(item):
            if defines or name not in declaring:
                declaring[name].append(index)
    kept: set[int] = set()
    pending = list(roots)
    while pending:
        for index in declaring.pop(pending.pop(), ()):
            kept.add(index)
            pending += re.findall(r"\w+", items[index])
    pragmas = {index for index, item in enumerate(items) if item.lstrip().startswith("#")}
    return "".join(items[index] for index in sorted(kept | pragmas)) + "\n"


def _names(item: str) -> Iterator[tuple[str, bool]]:
    """The names that the item may declare, and whether it surely defines them."""
    bare = re.sub(r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)", " ", item)
    outside = re.sub(r"\{.*\}", " {} ", bare, flags=re.DOTALL)
    defined = re.findall(r"\b(?:struct|union|enum)\s+(\w+)\s*\{", bare)
    defined += re.findall(r"^[^(=]*?(\w+)\s*(?:\(.*\)\s*\{|(?:\[.*\]\s*)?=)", outside, re.DOTALL)
    for enumerators in re.findall(r"\benum\b[^{};]*\{([^}]*)", bare):
        defined += re.findall(r"(?:^|,)\s*(\w+)", enumerators)
    yield from ((name, True) for name in defined)
    yield from ((name, False) for name in re.findall(r"\b[A-Za-z_]\w*", outside))
