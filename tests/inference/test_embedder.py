import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from services.errors import Misconfigured
from services.inference.batching import Batcher
from services.inference.device import choose_device
from services.inference.embedder import DEFAULT_EMBEDDER
from services.inference.torch_embedder import TorchEmbedder
from tests.servers import wait_until

TEXTS = ["How long are files kept?", "Otters eat fish, crabs and frogs. " * 20, "Ünïcode 水 ✓"]


@pytest.fixture(scope="module")
def on_torch():
    return TorchEmbedder(DEFAULT_EMBEDDER, choose_device("auto").device)


@pytest.fixture(params=["embedder", "on_torch"])
def either(request):
    return request.getfixturevalue(request.param)


def test_vectors_agree_with_sentence_transformers(either):
    from sentence_transformers import SentenceTransformer

    reference = SentenceTransformer(DEFAULT_EMBEDDER).encode(TEXTS, normalize_embeddings=True)

    vectors = either.embed(TEXTS)

    assert vectors.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)
    assert (vectors * reference).sum(axis=1).min() > 0.985
    np.testing.assert_allclose(either.embed_question(TEXTS[0]), vectors[0], atol=1e-4)


def test_the_end_of_a_long_text_counts(either):
    filler = "The committee met and adjourned. " * 60
    plain, volcanic = either.embed([filler * 2, filler + "Lava pours from the volcano. " * 50])

    question = either.embed_question("Where does lava come from?")

    assert volcanic @ question > plain @ question + 0.2


def test_asking_for_cuda_without_it_is_an_error():
    if choose_device("auto").device == "cuda":
        pytest.skip("there is a GPU")
    with pytest.raises(Misconfigured, match="RAGDIAL_DEVICE=cuda, but"):
        choose_device("cuda")


def test_calls_that_arrive_during_a_batch_form_the_next():
    batches, release = [], threading.Event()

    def double(items):
        batches.append(items)
        release.wait()
        return [2 * item for item in items]

    batcher = Batcher(double)
    with ThreadPoolExecutor(6) as threads:
        first = threads.submit(batcher, 0)
        wait_until(lambda: batches)
        rest = threads.map(batcher, range(1, 6))
        wait_until(lambda: len(batcher._waiting) == 5)
        release.set()

    assert [first.result(), *rest] == [0, 2, 4, 6, 8, 10]
    assert list(map(len, batches)) == [1, 5]


def test_a_failed_batch_fails_its_callers_and_no_others():
    batcher = Batcher(lambda items: [1 / item for item in items])

    with pytest.raises(ZeroDivisionError):
        batcher(0)
    assert batcher(2) == 0.5
