"""Any sentence-transformers model, on the CPU or on CUDA."""

from collections.abc import Sequence

import numpy as np
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

from services.errors import Misconfigured
from services.inference.batching import Batcher
from services.inference.device import Device
from services.inference.embedder import Vectors, unit, windows
from services.inference.hub import plain_tokenizer

# Room for the framing tokens, a prefix, and a word that splits anew at a window's edge.
_MARGIN = 16


class TorchEmbedder:
    def __init__(self, name: str, device: Device) -> None:
        self.name = name
        try:
            self._model = SentenceTransformer(name, device=device)
        except (OSError, ValueError) as error:
            raise Misconfigured(
                f"RAGDIAL_EMBEDDER: could not load {name!r} as a sentence-transformers model."
            ) from error
        own = self._model.tokenizer.backend_tokenizer
        self._tokenizer = plain_tokenizer(Tokenizer.from_str(own.to_str()))
        # The e5 family needs these prefixes, but its files don't say so.
        e5 = {"query": "query: ", "document": "passage: "} if "e5-" in name.lower() else {}
        self._prefixes = e5 or self._model.prompts
        self._batcher = Batcher(self._encode)

    def embed(self, texts: Sequence[str]) -> Vectors:
        return self._embed(texts, self._prefixes.get("document", ""))

    def embed_question(self, question: str) -> Vectors:
        vector: Vectors = self._embed([question], self._prefixes.get("query", ""))[0]
        return vector

    def _embed(self, texts: Sequence[str], prefix: str) -> Vectors:
        pieces = [self._split(text) for text in texts]
        vectors = iter(self._batcher.map([prefix + piece for group in pieces for piece in group]))
        return np.stack([unit(np.sum([next(vectors) for _ in group], axis=0)) for group in pieces])

    def _split(self, text: str) -> list[str]:
        offsets = self._tokenizer.encode(text, add_special_tokens=False).offsets
        parts = windows(len(offsets), self._model.max_seq_length - _MARGIN)
        cuts = [offsets[part.start][0] for part in parts[1:]]
        return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]

    def _encode(self, texts: list[str]) -> list[Vectors]:
        options = {"prompt": "", "normalize_embeddings": True, "show_progress_bar": False}
        return list(self._model.encode(texts, **options))
