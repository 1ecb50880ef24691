"""HTML and Word documents as Markdown that keeps only words and structure."""

import re
import warnings
from copy import copy
from io import BytesIO
from typing import Any
from zipfile import ZipFile

from bs4 import BeautifulSoup, Tag, UnusualUsageWarning
from markdownify import MarkdownConverter

from services.errors import TooLarge, UnreadableDocument

MAX_DOCX_XML_BYTES = 32 * 2**20
MAX_HTML_NESTING = 200

_MAX_COLUMN_SPAN = 20
_MAX_REPEATED_CHARS = 100
_EXPONENT = re.compile(r"[-−+]?\d+")
_NOISE = {"head", "iframe", "img", "nav", "noscript", "script", "style", "svg", "template", "video"}
_DECORATION = ["a", "b", "em", "hr", "i", "strong"]
_CONTAINERS = {"address", "aside", "blockquote", "details", "footer", "header", "main", "summary"}
_TABLE_PARTS = ["tbody", "td", "tfoot", "th", "thead", "tr"]
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_WORD_STYLES = """
p[style-name='Title'] => h1:fresh
p[style-name='List Bullet'] => ul > li:fresh
p[style-name='List Bullet 2'] => ul|ol > li > ul > li:fresh
p[style-name='List Number'] => ol > li:fresh
p[style-name='List Number 2'] => ul|ol > li > ol > li:fresh
p[style-name='Code'] => pre:separator('\\n')
p[style-name='Source Code'] => pre:separator('\\n')
p[style-name='HTML Preformatted'] => pre:separator('\\n')
"""


def docx_to_markdown(data: bytes) -> str:
    import mammoth

    if data.startswith(_OLE_SIGNATURE):
        raise UnreadableDocument(
            "it is encrypted or in the old .doc format; save it as .docx with no password"
        )
    with ZipFile(BytesIO(data)) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
    if sum(part.file_size for part in parts) > MAX_DOCX_XML_BYTES:
        raise TooLarge(f"it expands to more than {MAX_DOCX_XML_BYTES >> 20} MiB; split it")
    html = mammoth.convert_to_html(
        BytesIO(data),
        style_map=_WORD_STYLES,
        include_embedded_style_map=False,
        convert_image=lambda image: [],
    )
    return html_to_markdown(html.value)


def html_to_markdown(html: str) -> str:
    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):
        page = BeautifulSoup(html, "lxml")
    title = page.title.get_text(" ", strip=True) if page.title else ""
    _tidy(page, depth=0)
    converter = _Converter(
        heading_style="atx",
        bullets="-",
        strip=_DECORATION,
        escape_asterisks=False,
        escape_underscores=False,
        wrap=True,
        wrap_width=None,
    )
    body = converter.convert_soup(page).strip()
    return f"# {title}\n\n{body}" if title and body and not page.h1 else body


def _tidy(parent: Tag, depth: int) -> None:
    """Empty what is not content, and put the rest in terms that the converter handles well."""
    if depth > MAX_HTML_NESTING:
        raise TooLarge(f"it is nested more than {MAX_HTML_NESTING} elements deep; flatten it")
    start = str(parent.get("start"))
    number = int(start) if start.isdecimal() else 1
    for tag in parent.children:
        if not isinstance(tag, Tag):
            continue
        is_permalink = tag.name == "a" and tag.string in ("¶", "#")
        if tag.name in _NOISE or tag.get("role") == "navigation" or is_permalink:
            tag.clear()
            tag.name = "span"
        elif tag.name == "li":
            tag["marker"] = f"{number}." if parent.name == "ol" else "-"
            number += 1
        elif tag.name in _CONTAINERS:
            tag.name = "div"
        elif tag.name == "table" and tag.find(["table", "h1", "h2", "pre"]):
            _unwrap_layout(tag)
        _tidy(tag, depth + 1)
        if tag.name == "table" and tag.find(rowspan=True):
            _repeat_merged_cells(tag)


def _unwrap_layout(part: Tag) -> None:
    """A table that holds a page's layout is no table to its reader."""
    part.name = "div"
    for child in part.find_all(_TABLE_PARTS, recursive=False):
        _unwrap_layout(child)


def _repeat_merged_cells(table: Tag) -> None:
    """A cell that spans rows is repeated in each, or the others would shift into its column."""
    merged: dict[int, tuple[Tag, int]] = {}  # by column: a stand-in, and the row after its last
    for number, row in enumerate(table.find_all("tr")):
        column, cells = 0, iter(row.find_all(["td", "th"], recursive=False))
        cell = next(cells, None)
        while column < _MAX_COLUMN_SPAN:
            if column in merged and number < merged[column][1]:
                placed = copy(merged[column][0])
                cell.insert_before(placed) if cell else row.append(placed)
            elif cell:
                placed, cell = cell, next(cells, None)
                if (rows := _span(placed, "rowspan")) > 1:
                    merged[column] = _stand_in(placed), number + rows
            else:
                break
            column += _span(placed, "colspan")


def _stand_in(cell: Tag) -> Tag:
    stand_in = Tag(name="td", attrs={"colspan": str(cell.get("colspan"))})
    stand_in.string = cell.get_text(" ")[:_MAX_REPEATED_CHARS]
    return stand_in


def _span(cell: Tag, attribute: str) -> int:
    span = str(cell.get(attribute))
    return max(int(span), 1) if span.isdecimal() else 1


class _Converter(MarkdownConverter):
    """The stock methods for lists and tables search an item's siblings, in quadratic time."""

    def convert_sup(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"^{text}" if _EXPONENT.fullmatch(text) else text

    def convert_li(self, el: Tag, text: str, parent_tags: Any) -> str:
        marker = f"{el['marker']} "
        indented = text.strip().replace("\n", "\n" + " " * len(marker))
        return f"{marker}{indented}\n" if indented else ""

    def convert_table(self, el: Tag, text: str, parent_tags: Any) -> str:
        lines = text.strip().split("\n")
        header = next((number for number, line in enumerate(lines) if line.startswith("| ")), None)
        if header is not None:
            lines.insert(header + 1, "|" + " --- |" * lines[header].count(" |"))
        return "\n\n" + "\n".join(lines) + "\n\n"

    def convert_tr(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"|{text}\n" if text.strip(" |\n") else ""

    def convert_td(self, el: Tag, text: str, parent_tags: Any) -> str:
        columns = min(_span(el, "colspan"), _MAX_COLUMN_SPAN)
        return " " + " ".join(text.replace("|", r"\|").split()) + " |" * columns

    convert_th = convert_td
