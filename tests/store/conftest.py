import pytest

from tests.servers import RedisClusterServers, RedisServer
from tests.store.worker import connect


@pytest.fixture(scope="package")
def shared_redis():
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="package")
def shared_cluster():
    with RedisClusterServers() as cluster:
        yield cluster


@pytest.fixture
async def open_store():
    opened = []

    def open_store(*address, **options):
        opened.append(connect(*address, **options))
        return opened[-1]

    yield open_store
    for store in opened:
        await store.aclose()
