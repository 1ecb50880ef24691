"""The lines of a PDF's pages, in the order in which they were written."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import pairwise
from typing import Any

import pdfplumber
from pdfminer.pdfdocument import PDFEncryptionError
from pdfminer.pdftypes import stream_value
from pdfplumber.page import Page
from pdfplumber.utils.exceptions import PdfminerException

from services.corpus.blocks import LIST_ITEM
from services.errors import TooLarge, UnreadableDocument

MAX_PAGES = 2000
MAX_PAGE_BYTES = 8 * 2**20
# Finding a table's cells takes quadratic time, and a page with more rules than this is a drawing.
_MAX_RULES = 5000

_SYMBOL_BULLET = re.compile(r"\(cid:\d+\)|[\ue000-\uf8ff]")
_UNREADABLE = re.compile(r"\(cid:\d+\)|[\x00-\x1f\xad\ud800-\uf8ff]")
_EXPONENT = re.compile(r"[-−+\d]")
_BOLD = re.compile(r"bold|black|cmbx", re.IGNORECASE)
_MONOSPACED = re.compile(r"mono|courier|consol|menlo|cmtt", re.IGNORECASE)

Shape = dict[str, Any]
"""A word, character or curve, as pdfplumber describes it."""


@dataclass(frozen=True)
class Line:
    cells: tuple[str, ...]
    """Runs of words with wide gaps or rules between them."""
    page: int
    left: float
    right: float
    top: float
    size: float
    bold: bool = False
    monospaced: bool = False
    ruled: bool = False
    in_margin: bool = False
    extents: tuple[tuple[float, float], ...] = ()
    """Each cell's left and right, where there are no rules."""

    @property
    def text(self) -> str:
        return " ".join(self.cells)


def read_pages(data: bytes) -> list[list[Line]]:
    try:
        with pdfplumber.open(BytesIO(data)) as pdf:
            if len(pdf.pages) > MAX_PAGES:
                raise TooLarge(f"it has more than {MAX_PAGES} pages; split it")
            return [_read_page(page) for page in pdf.pages]
    except PdfminerException as error:
        cause = error.args[0]
        if isinstance(cause, PDFEncryptionError):
            raise UnreadableDocument("it is encrypted; save a copy with no password") from error
        if isinstance(cause, MemoryError):
            raise cause from None
        raise


def _read_page(page: Page) -> list[Line]:
    if sum(len(stream_value(part).get_data()) for part in page.page_obj.contents) > MAX_PAGE_BYTES:
        raise TooLarge(
            f"page {page.page_number} expands to more than {MAX_PAGE_BYTES >> 20} MiB; remove it"
        )
    _mark_exponents(page.chars)
    words = page.extract_words(use_text_flow=True, return_chars=True, x_tolerance_ratio=0.15)
    tables = dict(_ruled_tables(page))
    dots = [curve for curve in page.curves[:_MAX_RULES] if max(curve["width"], curve["height"]) < 7]
    lines: list[Line] = []
    rows = _rows(words)
    columns = _column_edges(rows)
    for row in rows:
        area = next((area for area in tables if _is_inside(row, area)), None)
        if area:
            lines += tables[area]
            tables[area] = []
        elif line := _line(page, row, columns, dots):
            lines.append(line)
    page.close()
    return lines


def _mark_exponents(letters: Sequence[Shape]) -> None:
    """Otherwise 10² would be read as 102."""
    for base, letter in pairwise(letters):
        if base["text"].isdecimal() and _EXPONENT.fullmatch(letter["text"]):
            rise, gap = base["bottom"] - letter["bottom"], letter["x0"] - base["x1"]
            if 0.2 * base["size"] < rise < base["size"] and abs(gap) < 0.2 * base["size"]:
                letter["text"] = "^" + letter["text"]


def _ruled_tables(page: Page) -> Iterator[tuple[Sequence[float], list[Line]]]:
    for table in page.find_tables() if len(page.edges) <= _MAX_RULES else []:
        left, top, right, _ = table.bbox
        rows = [
            tuple(_UNREADABLE.sub("", " ".join((cell or "").split())) for cell in row)
            for row in table.extract(x_tolerance_ratio=0.15)
        ]
        # A frame or a shaded box has cells too, but only one of each row is filled.
        if sum(sum(map(bool, row)) > 1 for row in rows) > 1:
            place = (page.page_number, left, right, top)
            yield table.bbox, [Line(row, *place, size=0, ruled=True) for row in rows if any(row)]


def _rows(words: Sequence[Shape]) -> list[list[Shape]]:
    rows: list[list[Shape]] = []
    for word in words:
        if rows and _is_level(rows[-1][-1], word) and word["x0"] >= rows[-1][-1]["x0"]:
            rows[-1].append(word)
        else:
            rows.append([word])
    return rows


def _column_edges(rows: Sequence[Sequence[Shape]]) -> set[float]:
    """Where words keep starting after more than a space, as in a table with no rules."""
    starts = Counter(
        round(word["x0"], 1)
        for row in rows
        for before, word in pairwise(row)
        if word["x0"] - before["x1"] > 0.65 * word["height"]
    )
    return {edge for edge, count in starts.items() if count > 2}


def _cells(words: Sequence[Shape], size: float, columns: set[float]) -> list[Shape]:
    first = words[0]
    on_edge = [round(word["x0"], 1) in columns for word in words[1:]]
    is_row = sum(on_edge) > 1
    cells = [dict(first)]
    if len(first["chars"]) == 1:
        cells[0]["text"] = _SYMBOL_BULLET.sub("•", first["text"])
    for (before, word), is_on_edge in zip(pairwise(words), on_edge, strict=True):
        cell, gap = cells[-1], (word["x0"] - before["x1"]) / size
        if before is first and gap > 0.65 and re.fullmatch(r"\d\d?", cell["text"]) and not is_row:
            cell["text"] += "."  # A list's number, set apart by space alone.
        follows_marker = before is first and LIST_ITEM.fullmatch(cell["text"] + " ")
        if not follows_marker and (gap > 1.5 or (is_on_edge and (is_row or gap > 0.65))):
            cells.append(dict(word))
        else:
            cell.update(text=f"{cell['text']} {word['text']}", x1=word["x1"])
    return cells


def _line(
    page: Page, words: Sequence[Shape], columns: set[float], dots: Sequence[Shape]
) -> Line | None:
    first = words[0]
    letters = [letter for word in words for letter in word["chars"]]
    size = max(round(float(letters[len(letters) // 2]["size"]), 1), 1.0)
    cells = _cells(words, size, columns)
    if any(0 < first["x0"] - dot["x1"] < 1.5 * size and _is_level(first, dot) for dot in dots):
        cells[0]["text"] = "• " + cells[0]["text"]  # Browsers draw their bullets.
    readable = {
        (cell["x0"], cell["x1"]): text
        for cell in cells
        if (text := _UNREADABLE.sub("", cell["text"]).strip())
    }
    fonts = {str(letter["fontname"]) for letter in letters}
    if not readable:
        return None
    return Line(
        tuple(readable.values()),
        page.page_number,
        left=first["x0"],
        right=words[-1]["x1"],
        top=words[-1]["top"],
        size=size,
        bold=all(map(_BOLD.search, fonts)),
        monospaced=all(map(_MONOSPACED.search, fonts)),
        in_margin=not 0.09 < first["top"] / page.height < 0.88,
        extents=tuple(readable),
    )


def _is_level(word: Shape, other: Shape) -> bool:
    overlap = min(word["bottom"], other["bottom"]) - max(word["top"], other["top"])
    return bool(overlap > 0.3 * min(word["height"], other["height"]))


def _is_inside(row: Sequence[Shape], area: Sequence[float]) -> bool:
    left, top, right, bottom = area
    middle = (row[0]["top"] + row[0]["bottom"]) / 2
    return bool(top <= middle <= bottom and left - 1 <= row[0]["x0"] and row[-1]["x0"] <= right)
