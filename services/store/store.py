"""The interface that SQLite and Redis both offer."""

from typing import Protocol

from policies.decision import Record
from policies.ledger import Sums

FORMAT = 1


class Store(Protocol):
    """Records by id, and each profile's sums. Any call may raise `StoreUnavailable`."""

    async def add(self, record: Record) -> None:
        """Keep a new record and add its entries to its profile's sums, in one atomic step.

        Adding an id that is already there changes nothing, so a retry is safe.
        """

    async def get(self, record_id: str) -> Record | None:
        """None for an id that is unknown or past the retention period."""

    async def replace(self, old: Record, new: Record) -> bool:
        """Swap a record and adjust the sums atomically, unless it is no longer `old`."""

    async def sums(self, profile: str) -> Sums: ...

    async def check(self) -> None:
        """Raise unless the store can be reached and is of a format that this version reads."""

    async def aclose(self) -> None: ...
