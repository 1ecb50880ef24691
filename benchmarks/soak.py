"""Memory and store size over many requests.

python -m benchmarks.soak QUESTIONS.json [--redis] [--requests N] [--rate PER_SECOND]

A gateway gets the sample documents, a stub model, questions that never repeat, and feedback on a
fifth of its answers. Retention is one minute, so that a short run shows the steady state.
It reads memory from /proc, and so needs Linux.
"""

import argparse
import asyncio
import re
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import aiohttp

from benchmarks.common import print_table
from benchmarks.processes import stub_model
from services.evaluation.questions import read_questions
from tests.gateways import GatewayProcess
from tests.servers import RedisServer

MARKS, CONNECTIONS = 10, 8


def resident_mb(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


async def send(url, questions, numbers, rate):
    waiting, started = enumerate(numbers), time.monotonic()

    async def client(session):
        for place, number in waiting:
            await asyncio.sleep(started + place / rate - time.monotonic())
            body = {"question": f"{questions[number % len(questions)]} {number}"}
            async with session.post("/answer", json=body) as response:
                verdict = {"id": (await response.json())["id"], "correct": number % 3 > 0}
            if number % 5 == 0:
                async with session.post("/feedback", json=verdict):
                    pass

    async with aiohttp.ClientSession(url, raise_for_status=True) as session:
        await asyncio.gather(*(client(session) for _ in range(CONNECTIONS)))
    return len(numbers) / (time.monotonic() - started)


def main(options: argparse.Namespace) -> None:
    questions = [question.text for question in read_questions(options.questions)]
    step, rows = options.requests // MARKS, []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis = stack.enter_context(RedisServer()) if options.redis else None
        settings = {"redis_url": redis.url} if redis else {}
        settings |= {"generator": "openai", "openai_base_url": stack.enter_context(stub_model())}
        gateway = stack.enter_context(GatewayProcess(folder, retention_days=1 / 1440, **settings))
        for first in range(0, options.requests, step):
            numbers = range(first, first + step)
            rate = asyncio.run(send(gateway.url, questions, numbers, options.rate))
            files = sum(path.stat().st_size for path in folder.glob("data/store.db*"))
            stored = redis.client.info("memory")["used_memory"] if redis else files
            counted = gateway.client.get("/stats").json()["requests"]
            sizes = resident_mb(gateway.process.pid), stored / 2**20
            rows.append([f"{counted:,}", f"{rate:.0f}", *(f"{size:.1f}" for size in sizes)])
            print(*rows[-1], flush=True)
    print_table(["Requests", "A second", "Gateway, MB", "Store, MB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--redis", action="store_true")
    parser.add_argument("--requests", type=int, default=200_000)
    parser.add_argument("--rate", type=float, default=150)
    main(parser.parse_args())
