"""Stored files appear whole or not at all, and say which format they are in."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from services.errors import DamagedData


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is safely on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def require_format(found: object, supported: int, what: object) -> None:
    if not isinstance(found, int) or found < 1:
        raise DamagedData(f"{what} is damaged: it states no format version.")
    if found > supported:
        raise DamagedData(
            f"{what} was written by a newer ragdial (format {found}; this one reads up to "
            f"{supported}). Upgrade ragdial. Nothing was changed."
        )
