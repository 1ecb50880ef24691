"""From a file's bytes to a document."""

from pathlib import PurePath

from services.corpus.document import Document
from services.corpus.formats import READERS
from services.errors import UnreadableDocument

SUFFIXES = frozenset(READERS)
MAX_DOCUMENT_BYTES = 32 * 2**20


def extract(name: str, data: bytes) -> Document:
    suffix = PurePath(name).suffix.lower()
    if suffix not in SUFFIXES:
        raise UnreadableDocument(f"{name}: unknown type")
    document = READERS[suffix](data)
    if not document.units:
        raise UnreadableDocument(f"{name}: it has no text")
    return document
