"""Cuts preprocessed C down to the declarations, statements and members that the fault needs."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, product

from bpfspill.llvm.arguments import Arguments, words_of
from bpfspill.reducing.candidate import Smallest

_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|^[ \t]*#.*|\w+|\S""", re.MULTILINE)
_PREPROCESSOR_FLAG = re.compile(r"-[IDU]|--?(include|imacros|(un)?define-macro)|-i[sqdpw]|-Wp,")
_EXPORTED = re.compile(r"^(?!.*\bstatic\b)\w.*?(\w+)\s*\([^;{}()]*\)\s*\{", re.MULTILINE)
_WORD = re.compile(r"\w+")
_DESIGNATOR = re.compile(r"\.(\w+)")
_MEMBER = re.compile(r"(\w+)\s*(?:[;,:[)]|__attribute__)")
_POINTER = re.compile(r"\b(?:struct|union)\s+\w+\s*\*[\s*]*(\w*)")
_BLOCK_FOLLOWS = (")", "else", ";", "{", "}", ":")

Span = tuple[int, int]


def without_preprocessor_flags(flags: Sequence[str]) -> tuple[str, ...]:
    options = Arguments(flags).options
    return tuple(words_of([o for o in options if not _PREPROCESSOR_FLAG.match(o.words[0])]))


def trim(smallest: Smallest, function: str) -> None:
    smallest.offer(re.sub(r"(?m)^[ \t]*#pragma (GCC|clang) diagnostic.*\n", "", smallest.text))
    before = None
    _drop_unnamed(smallest, function)
    while before != smallest.text:
        before = smallest.text
        # Statements go first: each one that goes frees declarations.
        for in_code in (True, False):
            for depth in count(1):
                if not (spans := _inner_items(smallest.text, depth, in_code)):
                    break
                _drop_runs(smallest, spans)
            _drop_unnamed(smallest, function)
        _drop_runs(smallest, list(_items(smallest.text, 0)))
    smallest.offer(re.sub(r"\n\s*\n", "\n", smallest.text).lstrip())


def _drop_unnamed(smallest: Smallest, function: str) -> None:
    """Tries without every member, and then every declaration, that no code names."""
    for _ in range(2):
        any(map(smallest.offer, _guesses(smallest.text, function)))
        text = smallest.text
        used = _words_in_code([text[start:end] for start, end in _items(text, 0)])
        members = _inner_items(text, 1, in_code=False)
        unused = [s for s in members if not used.intersection(_MEMBER.findall(text[s[0] : s[1]]))]
        if not unused or not smallest.offer(_without(text, unused)):
            return


def _inner_items(text: str, depth: int, in_code: bool) -> list[Span]:
    """Those in the bodies of functions, or else the others."""
    ends = [end for _, end in _items(text, 0)]
    return [
        span
        for span in _items(text, depth)
        if (at := bisect_left(ends, span[1])) < len(ends) and (text[ends[at] - 1] == "}") == in_code
    ]


def _words_in_code(items: list[str]) -> set[str]:
    """With the members that an initialiser names."""
    return {
        word
        for item in items
        for word in (_WORD if item.endswith("}") else _DESIGNATOR).findall(item)
    }


def _without(text: str, spans: list[Span]) -> str:
    bounds = [0, *(bound for span in spans for bound in span), len(text)]
    return "".join(text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True))


def _drop_runs(smallest: Smallest, spans: list[Span]) -> None:
    """Long runs first, and from the end, as what comes late uses what comes early."""
    length = len(spans)
    while length:
        for end in range(len(spans), 0, -length):
            start = max(0, end - length)
            text = _without(smallest.text, spans[start:end])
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
        if word.lstrip().startswith("#"):
            if braces == depth and not text[start : token.start()].strip():
                yield start, token.end()
                start = token.end()
            continue
        ends = word == ";"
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


def _guesses(text: str, function: str) -> Iterator[str]:
    """Only the declarations that the code names, and those that they name in turn.

    It goes by spelling, so it may be wrong; but it clears a kernel's headers away in one test.
    """
    items = [text[start:end] for start, end in _items(text, 0)]
    declaring: dict[str, list[int]] = defaultdict(list)
    for index, item in enumerate(items):
        for name, defines in _names(item):
            if defines or name not in declaring:
                declaring[name].append(index)
    pragmas = {index for index, item in enumerate(items) if item.lstrip().startswith("#")}
    # A struct that is only pointed to needs no definition, unless code follows the pointer.
    used = _words_in_code(items)
    shallow = [
        item if item.endswith("}") else _POINTER.sub(lambda m: m[0] * (m[1] in used), item)
        for item in items
    ]
    for roots, mentions in product(([function], _EXPORTED.findall(text)), (shallow, items)):
        kept, pending, seen = set(pragmas), list(roots), set(roots)
        while pending:
            for index in declaring.get(pending.pop(), ()):
                kept.add(index)
                fresh = set(_WORD.findall(mentions[index])) - seen
                seen |= fresh
                pending += fresh
        yield "".join(items[index] for index in sorted(kept)) + "\n"


def _without_braces(item: str) -> str:
    """With nothing between each outermost pair."""
    kept, depth = [], 0
    for part in re.split("([{}])", item):
        depth -= part == "}"
        kept += [f" {part} "] if depth == 0 else []
        depth += part == "{"
    return "".join(kept)


def _names(item: str) -> Iterator[tuple[str, bool]]:
    """The names that the item may declare, and whether it surely defines them."""
    bare = re.sub(r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)", " ", item)
    outside = _without_braces(bare)
    defined = re.findall(r"\b(?:struct|union|enum)\s+(\w+)\s*\{", bare)
    defined += re.findall(r"^[^(=]*?(\w+)\s*(?:\(.*\)\s*\{|(?:\[.*\]\s*)?=)", outside, re.DOTALL)
    # The name of a typedef or a variable may be a struct's tag as well.
    untagged = re.sub(r"\b(?:struct|union|enum)\s+\w+", "", outside)
    defined += re.findall(r"(\w+)\s*(?:\)\s*\(|(?:\[[^\]]*\]\s*)*;)", untagged)[:1]
    for enumerators in re.findall(r"\benum\b[^{};]*\{([^}]*)", bare):
        defined += re.findall(r"(?:^|,)\s*(\w+)", enumerators)
    yield from ((name, True) for name in defined)
    yield from ((name, False) for name in re.findall(r"\b[A-Za-z_]\w*", outside))
