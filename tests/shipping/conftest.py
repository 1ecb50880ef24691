import shutil

import pytest

from tests.gateways import GatewayProcess, using
from tests.servers import StubModel

KEYS = {"api_key": "user-key", "admin_key": "admin-key"}
CONFIG = """
default_profile = "support"

[profiles.support]
actions = ["k2-guarded"]
policy = "fixed"
refusal_message = "Please write to support."
limits = { mean_tokens = 5000 }

[profiles.own]
actions = ["k1-guarded"]
policy = "fixed"

[models.stub]
input_price = 2
output_price = 10
"""


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="package")
def reader(new_workdir):
    """A gateway with the real reader, and no keys."""
    with GatewayProcess(new_workdir(), toml=CONFIG) as gateway:
        yield gateway


@pytest.fixture(scope="package")
def _stub():
    with StubModel() as stub:
        yield stub


@pytest.fixture
def model(_stub):
    _stub.reset()
    return _stub


@pytest.fixture(scope="package")
def llm(new_workdir, _stub):
    """A gateway with keys, whose generator is the `model` fixture."""
    with GatewayProcess(new_workdir(), toml=CONFIG, retries=0, **KEYS, **using(_stub)) as gateway:
        gateway.client.headers["Authorization"] = f"Bearer {KEYS['api_key']}"
        yield gateway
