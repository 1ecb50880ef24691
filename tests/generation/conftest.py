import asyncio

import pytest

from services.generation.ollama import OllamaGenerator
from services.generation.openai import OpenAIGenerator
from services.generation.reader import Reader


@pytest.fixture(scope="module")
def reader():
    reader = Reader()
    yield reader
    asyncio.run(reader.aclose())


@pytest.fixture
async def connect():
    """Opens a chat back end by name, and closes it after the test."""
    opened = []

    def connect(name, url, model="small", api_key=None, **options):
        opened.append(
            OllamaGenerator(url, model, **options)
            if name == "ollama"
            else OpenAIGenerator(f"{url}/v1", api_key, model, **options)
        )
        return opened[-1]

    yield connect
    for generator in opened:
        await generator.aclose()
