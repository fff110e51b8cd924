"""Steps through the tokens of one line of IR."""

import re

from bpfspill.system.errors import InputError

NAME = r'(?:[-\w.$]+|"[^"\n]*")'
_TOKEN = re.compile(r'[%@c]?"[^"]*"|[%@!#]?[-+\w.$]+|\S')
_INTEGER = re.compile(r"-?[0-9]{1,100}")
_ESCAPE = re.compile(rb"\\(\\|[0-9A-Fa-f]{2})")
_OPENING, _CLOSING = frozenset("([{<"), frozenset(")]}>")


class IrError(InputError):
    """The text is not IR as LLVM prints it."""


class Cursor:
    def __init__(self, line: str) -> None:
        self.line = line
        self._matches = list(_TOKEN.finditer(line))
        self._tokens = [match[0] for match in self._matches]
        self.position = 0

    def error(self, expected: str) -> IrError:
        return IrError(f"can't read the IR: expected {expected} in {self.line.strip()[:120]!r}")

    def peek(self) -> str:
        """The next token, or "" at the end of the line."""
        return self._tokens[self.position] if self.position < len(self._tokens) else ""

    def take(self) -> str:
        token = self.peek()
        if not token:
            raise self.error("more")
        self.position += 1
        return token

    def accept(self, *wanted: str) -> bool:
        found = self.peek() in wanted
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

    def since(self, start: int) -> str:
        """The text from the token at `start` to the last one taken."""
        if start == self.position:
            raise self.error("a value")
        return self.line[self._matches[start].start() : self._matches[self.position - 1].end()]


def integer(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) else None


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
