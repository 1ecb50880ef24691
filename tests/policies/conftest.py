import pytest

from benchmarks.replay import InlineSqlite
from tests.policies.worlds import Played, profile


@pytest.fixture
async def store(tmp_path):
    store = InlineSqlite(tmp_path / "store.db", 3600)
    yield store
    await store.aclose()


@pytest.fixture
def gateway(store):
    """Gateways made by one test share a store, as before and after a restart."""
    return lambda feedback=0.0, replicas=1, **table: Played(
        store, profile(**table), feedback, replicas
    )
