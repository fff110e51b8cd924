"""Steps through the tokens of one line of IR."""

import re

from bpfspill.system.errors import InputError

NAME = r'(?:[-\w.$]+|"[^"\n]*")'
_TOKEN = re.compile(r'[%@c]?"[^"]*"|[%@!#]?[-+\w.$]+|\S')
_GLOBAL_NAME = re.compile(f"@{NAME}")
_INTEGER = re.compile(r"-?[0-9]{1,100}")
_TYPE_START = re.compile(
    r"(?:i[0-9]+|ptr|void|half|bfloat|float|double|fp128|x86_fp80|metadata|label|token)$|[%\[{<]"
)
_ESCAPE = re.compile(rb"\\(\\|[0-9A-Fa-f]{2})")
_OPENING, _CLOSING = frozenset("([{<"), frozenset(")]}>")


class IrError(InputError):
    """The text is not IR as LLVM prints it."""


class Cursor:
    def __init__(self, line: str) -> None:
        self.line = line
        self._tokens: list[str] = [*_TOKEN.findall(line), ""]
        self._spans: list[tuple[int, int]] = []
        self.position = 0

    def error(self, expected: str) -> IrError:
        return IrError(f"can't read the IR: expected {expected} in {self.line.strip()[:120]!r}")

    def peek(self) -> str:
        """The next token, or "" at the end of the line."""
        return self._tokens[self.position]

    def take(self) -> str:
        token = self._tokens[self.position]
        if not token:
            raise self.error("more")
        self.position += 1
        return token

    def accept(self, *wanted: str) -> bool:
        found = self._tokens[self.position] in wanted
        self.position += found
        return found

    def expect(self, wanted: str) -> None:
        if not self.accept(wanted):
            raise self.error(repr(wanted))

    def count(self) -> int:
        value = integer(self.take())
        if value is None or value < 0:
            raise self.error("a number")
        return value

    def alignment(self) -> int:
        value = self.count()
        if value.bit_count() != 1:
            raise self.error("a power of two")
        return value

    def skip(self) -> None:
        """Passes one token, or a whole bracketed group."""
        depth = 0
        while True:
            token = self.take()
            depth += (token in _OPENING) - (token in _CLOSING)
            if depth < 0:
                raise self.error("matching brackets")
            if not depth:
                return

    def skip_item(self) -> str:
        """Passes the rest of an item of a list, and gives its text."""
        start = self.position
        while self.peek() not in ("", ",") and self.peek() not in _CLOSING:
            self.skip()
        return self.since(start)

    def word(self) -> str:
        """A flag or an attribute, with its argument if it has one."""
        start = self.position
        if self.accept("align"):
            return f"align {self.alignment()}"
        self.skip()
        if self.peek() == "(" and self._is_joined():
            self.skip()
        return self.since(start)

    def words_before_type(self) -> tuple[str, ...]:
        """The flags and attributes up to the first type."""
        words = []
        while self.peek() not in ("", "(", ",") and not _TYPE_START.match(self.peek()):
            words.append(self.word())
        return tuple(words)

    def rest(self) -> tuple[str, ...]:
        return tuple(self._tokens[self.position : -1])

    def since(self, start: int) -> str:
        """The text from the token at `start` to the last one taken."""
        if start == self.position:
            raise self.error("a value")
        if start == self.position - 1:
            return self._tokens[start]
        return self.line[self.span(start)[0] : self.span(self.position - 1)[1]]

    def _is_joined(self) -> bool:
        return self.span(self.position - 1)[1] == self.span(self.position)[0]

    def span(self, position: int) -> tuple[int, int]:
        """Where the token at that position is in the line."""
        self._spans = self._spans or [match.span() for match in _TOKEN.finditer(self.line)]
        return self._spans[position]


def integer(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) else None


def global_names(text: str) -> set[str]:
    """The globals and functions that some IR names, each with its @."""
    return set(_GLOBAL_NAME.findall(text))


def string_bytes(quoted: str) -> bytes:
    """The bytes that the text between a pair of quotes stands for."""
    return _ESCAPE.sub(
        lambda escape: b"\\" if escape[1] == b"\\" else bytes([int(escape[1], 16)]),
        quoted.encode(errors="surrogateescape"),
    )


def plain_name(spelled: str) -> str:
    """A name as the object file has it: no sigil, quotes or escapes."""
    name = string_bytes(spelled.lstrip("@%").strip('"')).decode(errors="replace")
    return name.removeprefix("\x01")
