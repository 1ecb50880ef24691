"""One reader for each format. Errors give the cause; the caller adds the file's name."""

import re
from collections.abc import Callable

from charset_normalizer import from_bytes

from services.corpus.blocks import markdown_blocks, plain_blocks
from services.corpus.document import Document
from services.corpus.structure import find_units
from services.errors import UnreadableDocument


def read_text(data: bytes) -> Document:
    text = _decode(data)
    return Document(text, find_units(text, plain_blocks(text)))


def read_markdown(data: bytes) -> Document:
    return _from_markdown(_decode(data))


def read_html(data: bytes) -> Document:
    from markdownify import markdownify

    return _from_markdown(markdownify(_decode(data), heading_style="atx"))


READERS: dict[str, Callable[[bytes], Document]] = {
    ".txt": read_text,
    ".md": read_markdown,
    ".markdown": read_markdown,
    ".html": read_html,
    ".htm": read_html,
}


def _from_markdown(text: str) -> Document:
    return Document(text, find_units(text, markdown_blocks(text)))


def _decode(data: bytes) -> str:
    match = from_bytes(data).best()
    if match is None:
        raise UnreadableDocument("it is not text in any known encoding; save it as UTF-8")
    return re.sub(r"\r\n?", "\n", str(match).removeprefix("\ufeff"))
