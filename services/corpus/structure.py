"""From blocks to units: sentences, and lists, tables and code kept whole with their lead-in."""

import re
from collections.abc import Iterable, Iterator

from services.corpus.blocks import Block, Kind
from services.corpus.document import Span, Unit
from services.corpus.sentences import pieces, sentences, trimmed
from services.errors import TooLarge

MAX_UNITS = 1_000_000
MAX_STRUCTURED_CHARS = 3000
MAX_HEADING_CHARS = 200

_LATER_STEP = re.compile(r"(?![01][.)])\d{1,3}[.)]\s")


def find_units(text: str, blocks: Iterable[Block]) -> tuple[Unit, ...]:
    units: list[Unit] = []
    heading = None
    for number, (kind, span) in enumerate(_with_usable_headings(text, blocks)):
        if kind is Kind.HEADING:
            heading = span
        elif kind is Kind.PARAGRAPH:
            units += (Unit(*sentence, number, False, heading) for sentence in sentences(text, span))
        else:
            whole = Unit(*span, number, True, heading)
            if units and _leads_into(text, units[-1], whole):
                whole = units.pop()._replace(end=span.end, structured=True)
            later = _table_header(text, span, heading) if kind is Kind.TABLE else heading
            for start, end in pieces(text, Span(whole.start, whole.end), MAX_STRUCTURED_CHARS):
                is_later = later is not None and later.end < start
                units.append(Unit(start, end, whole.block, True, later if is_later else heading))
        if len(units) > MAX_UNITS:
            raise TooLarge(f"it has more than {MAX_UNITS:,} sentences; split it")
    return tuple(units)


def _table_header(text: str, table: Span, heading: Span | None) -> Span | None:
    """What governs the later parts of a huge table: its header row, from its heading if near."""
    end = text.find("\n", table.start, min(table.end, table.start + MAX_HEADING_CHARS))
    if end < 0:
        return heading
    if heading and end - heading.start <= MAX_HEADING_CHARS:
        return Span(heading.start, end)
    return Span(table.start, end)


def _leads_into(text: str, previous: Unit, block: Unit) -> bool:
    """It ends in a colon, or is the earlier part of a procedure that code or a table broke up."""
    if previous.heading != block.heading:
        return False
    if text[previous.start : previous.end].rstrip("*_").endswith((":", "：")):
        return True
    return previous.structured and bool(
        _LATER_STEP.match(text, block.start) or text.startswith("```", block.start)
    )


def _with_usable_headings(text: str, blocks: Iterable[Block]) -> Iterator[Block]:
    """Join headings that follow each other. One that governs nothing, or is long, is prose."""
    waiting: Span | None = None
    for kind, span in blocks:
        if span.start == span.end:
            continue
        if kind is not Kind.HEADING or span.end - span.start > MAX_HEADING_CHARS:
            if waiting:
                yield Block(Kind.HEADING, waiting)
            yield Block(Kind.PARAGRAPH if kind is Kind.HEADING else kind, span)
            waiting = None
        elif words := _without_marks(text, span):
            if waiting and words.end - waiting.start > MAX_HEADING_CHARS:
                yield Block(Kind.PARAGRAPH, waiting)
                waiting = None
            waiting = Span((waiting or words).start, words.end)
    if waiting:
        yield Block(Kind.PARAGRAPH, waiting)


def _without_marks(text: str, heading: Span) -> Span | None:
    content = text[heading.start : heading.end]
    above, _, last_line = content.rpartition("\n")
    title = content if last_line.strip(" \t=-_*~") else above
    start = heading.start + len(title) - len(title.lstrip("#"))
    words = trimmed(text, Span(start, heading.start + len(title)))
    return words if words.start < words.end else None
