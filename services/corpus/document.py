"""A document as text with structure. Every offset counts characters of `Document.text`."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import NamedTuple


class Span(NamedTuple):
    start: int
    end: int


class Unit(NamedTuple):
    """What packing keeps or drops as one: a sentence, or a whole list, table or code block."""

    start: int
    end: int
    block: int
    """Units of one paragraph share this number."""
    structured: bool
    """A list, table or code block, with the line that leads into it."""
    heading: Span | None


class Chunk(NamedTuple):
    start: int
    end: int
    heading: Span | None
    """The heading that governs the chunk, when it lies before `start`."""


@dataclass(frozen=True)
class Document:
    text: str
    units: tuple[Unit, ...]
    """In order and disjoint. Headings are not units; units point to them."""
    page_starts: tuple[int, ...] = ()
    """Empty for formats without pages."""
    warnings: tuple[str, ...] = ()

    def page_at(self, offset: int) -> int | None:
        return bisect_right(self.page_starts, offset) or None
