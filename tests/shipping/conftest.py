import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.gateways import GatewayProcess, using
from tests.servers import wait_until

ROOT = Path(__file__).parents[2]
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

[profiles.watched]
actions = ["k1-guarded", "k2-guarded"]
holdout = 0.5
explore = 0.5
limits = { refusal_rate = 0.5, mean_tokens = 1 }

[models.stub]
input_price = 2
output_price = 10
"""


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@contextmanager
def serving(command, port, probe):
    """Runs a server, and gives a client of it once `probe` answers."""

    def is_up():
        assert process.poll() is None, f"{command[0]} exited"
        with suppress(httpx.TransportError):
            return client.get(probe).is_success

    with (
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120) as client,
        subprocess.Popen(command) as process,
    ):
        try:
            wait_until(is_up)
            yield client
        finally:
            process.kill()


@pytest.fixture(scope="package")
def reader(new_workdir):
    """A gateway with the real reader, and no keys."""
    with GatewayProcess(new_workdir(), toml=CONFIG) as gateway:
        yield gateway


@pytest.fixture(scope="package")
def llm(new_workdir, stub_server):
    """A gateway with keys, whose generator is the `stub` fixture."""
    with GatewayProcess(
        new_workdir(), toml=CONFIG, retries=0, **KEYS, **using(stub_server)
    ) as gateway:
        gateway.client.headers["Authorization"] = f"Bearer {KEYS['api_key']}"
        yield gateway


@pytest.fixture(scope="package")
def watched(llm, stub_server):
    """The profile `watched` has had enough traffic to show every figure."""
    send_traffic(llm, stub_server, 80)


def send_traffic(llm, stub, questions):
    stub.reset()
    stub.once(status=500)
    stub.once(text="I don't know.")
    request = {"question": "How long are deleted files kept?", "profile": "watched"}
    for number in range(questions):
        if (response := llm.client.post("/answer", json=request)).is_success:
            verdict = {"id": response.json()["id"], "correct": number % 4 > 0}
            llm.client.post("/feedback", json=verdict).raise_for_status()
