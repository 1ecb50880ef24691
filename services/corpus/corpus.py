"""A team's documents and their indexes, in a folder that workers and replicas share."""

import hashlib
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from filelock import FileLock

from services.corpus.extraction import extract
from services.corpus.manifest import Listing, Manifest, check_name
from services.corpus.shelf import Progress, Shelf, reading, silent
from services.errors import NotFound, Unavailable
from services.inference.device import Device
from services.inference.embedder import Embedder
from services.retrieval.index import Index

Status = Literal["added", "updated", "unchanged"]


@dataclass(frozen=True)
class Edition:
    """An index, and the documents that it was built from. An empty corpus has no index."""

    manifest: Manifest
    index: Index | None


@dataclass
class Draft:
    """Changes that become visible together, or not at all."""

    documents: dict[str, Listing]
    _shelf: Shelf

    def put(
        self,
        name: str,
        data: bytes,
        metadata: dict[str, str] | None = None,
        origin: str | None = None,
    ) -> Status:
        """Without `metadata`, a document that is already there keeps its own."""
        check_name(name)
        digest = hashlib.sha256(PurePosixPath(name).suffix.lower().encode() + data).hexdigest()[:32]
        old = self.documents.get(name)
        listing = old if old and old.digest == digest else self._read(name, data, digest)
        if metadata is None:
            metadata = old.metadata if old else {}
        self.documents[name] = listing.model_copy(update={"metadata": metadata, "origin": origin})
        if old is None:
            return "added"
        return "unchanged" if (old.digest, old.metadata) == (digest, metadata) else "updated"

    def delete(self, name: str) -> None:
        if self.documents.pop(name, None) is None:
            raise NotFound(f"No document is named {name[:200]!r}. GET /documents lists them.")

    def _read(self, name: str, data: bytes, digest: str) -> Listing:
        document = extract(name, data)
        self._shelf.keep(digest, document)
        return Listing(
            digest=digest,
            characters=len(document.text),
            pages=len(document.page_starts) or None,
            warnings=document.warnings,
        )


class Corpus:
    """Every method blocks, and is safe to call from several threads and processes."""

    def __init__(
        self,
        folder: Path,
        embedder: Embedder,
        *,
        device: Device = "cpu",
        progress: Progress = silent,
    ) -> None:
        self.embedder = embedder
        self._device: Device = device
        self._manifest_path = folder / "manifest.json"
        self._shelf = Shelf(folder, embedder, os.cpu_count() or 1, progress)
        self._writing = FileLock(folder / "lock")
        self._opening = threading.Lock()
        self._seen: tuple[object, Manifest] = (None, Manifest())
        self._editions: dict[int | None, Edition] = {}
        self._sizes: set[int | None] = {None}

    @property
    def manifest(self) -> Manifest:
        """Always the current one: a change made by any process shows at once."""
        try:
            status = self._manifest_path.stat()
            stamp = (status.st_ino, status.st_mtime_ns, status.st_size)
        except FileNotFoundError:
            return self._seen[1]
        if stamp != self._seen[0]:
            self._seen = (stamp, Manifest.load(self._manifest_path))
        return self._seen[1]

    @property
    def untouched(self) -> bool:
        """No document was ever added."""
        return not self._manifest_path.exists()

    def is_indexed(self, size: int | None = None) -> bool:
        """Whether `edition` would find its index ready, and so build nothing."""
        return self._shelf.index_path(self.manifest, size).exists()

    def edition(self, size: int | None = None) -> Edition:
        """Builds the index on the first use of a chunk size, and keeps it current from then on."""
        edition = self._editions.get(size)
        if edition and edition.manifest is self.manifest:
            return edition
        self._sizes.add(size)
        try:
            return self._open(size)
        except Exception:  # not built yet, or replaced while it was being opened
            with self._exclusive():
                self._shelf.build_index(self.manifest, size, previous=Manifest())
                path = self._shelf.index_path(self.manifest, size)
                with reading(path, "Delete that folder, and it will be built again."):
                    return self._open(size)

    @contextmanager
    def editing(self) -> Iterator[Draft]:
        """Answers go on from the old indexes until the new ones are complete."""
        with self._exclusive():
            old = self.manifest
            draft = Draft(dict(old.documents), self._shelf)
            yield draft
            if draft.documents == old.documents:
                return
            new = Manifest(documents=draft.documents)
            for size in list(self._sizes):
                self._shelf.build_index(new, size, previous=old)
            new.save(self._manifest_path)
            self._shelf.discard_all_but(new)
        self.prepare(list(self._editions))

    def prepare(self, sizes: Iterable[int | None]) -> None:
        for size in sizes:
            self.edition(size)

    def _open(self, size: int | None) -> Edition:
        with self._opening:
            manifest, edition = self.manifest, self._editions.get(size)
            if edition is None or edition.manifest is not manifest:
                path = self._shelf.index_path(manifest, size)
                index = Index(path, self._device) if manifest.documents else None
                edition = self._editions[size] = Edition(manifest, index)
            return edition

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        try:
            with self._writing:
                yield
        except OSError as error:
            raise Unavailable(
                f"Could not write to the data folder ({error.strerror or error}). "
                "The documents are as they were; free some space or fix its permissions."
            ) from error
