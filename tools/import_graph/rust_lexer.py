"""Splits Rust source into identifiers and punctuation, without comments or literals."""

import re
from pathlib import Path

from .edges import Location

TOKEN = re.compile(
    r"""
      (?P<ignored> \s+ | //[^\n]*
        | [bc]?r(?P<hashes>\#*)".*?"(?P=hashes)
        | [bc]?"(?:\\.|[^"\\])*"
        | b?'(?:\\.[^']*|[^'\\])'
        | '\w+ )
    | (?:r\#)? (?P<text> \w+ | :: | /\* | . )
    """,
    re.VERBOSE | re.DOTALL,
)
COMMENT_DELIMITER = re.compile(r"/\*|\*/")
CLOSING_DELIMITERS = {"(": ")", "[": "]", "{": "}"}


def find_comment_end(source: str, start: int) -> int:
    """The offset after the block comment at `start`. Block comments nest."""
    depth = 0
    for delimiter in COMMENT_DELIMITER.finditer(source, start):
        depth += 1 if delimiter[0] == "/*" else -1
        if depth == 0:
            return delimiter.end()
    return len(source)


class TokenStream:
    """A cursor over a file's tokens. Past the end, every token is the empty string."""

    def __init__(self, file: Path) -> None:
        self.file, self._index = file, 0
        self._tokens: list[tuple[str, int]] = []
        source, offset, line = file.read_text(encoding="utf-8"), 0, 1
        while match := TOKEN.match(source, offset):
            end = match.end()
            if match["text"] == "/*":
                end = find_comment_end(source, offset)
            elif match["text"]:
                self._tokens.append((match["text"], line))
            line += source.count("\n", offset, end)
            offset = end

    def peek_token(self, offset: int = 0) -> str:
        index = self._index + offset
        return self._tokens[index][0] if 0 <= index < len(self._tokens) else ""

    def take_token(self) -> str:
        self._index += 1
        return self.peek_token(-1)

    def accept_tokens(self, *expected: str) -> bool:
        """Consumes the next tokens if they equal `expected`."""
        is_match = all(self.peek_token(index) == text for index, text in enumerate(expected))
        if is_match:
            self._index += len(expected)
        return is_match

    def skip_token_tree(self) -> None:
        """Consumes one token, or a whole delimited group."""
        if closing := CLOSING_DELIMITERS.get(self.take_token()):
            while self.peek_token() not in (closing, ""):
                self.skip_token_tree()
            self.take_token()

    def get_location(self) -> Location:
        return Location(self.file, self._tokens[min(self._index, len(self._tokens) - 1)][1])
