"""The terms that lexical search matches on."""

import threading
import unicodedata

import regex
import Stemmer
from bm25s.stopwords import STOPWORDS_EN

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_RUNS = regex.compile(rf"([{_UNSPACED}]+)|([[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+)", regex.V1)
_ACCENTS = regex.compile(r"(?<=[a-z])\p{Mn}+")
_ASKING = ("what", "which", "who", "whom", "whose", "when", "where", "why", "how")
_STOPWORDS = frozenset((*STOPWORDS_EN, *_ASKING, "s", "do", "does", "did", "i"))


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.stemmer = Stemmer.Stemmer("english")


_local = _PerThread()


def terms(text: str) -> list[str]:
    """Stemmed words; for scripts without spaces, single characters and neighbouring pairs."""
    text = text.casefold()
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    runs = _RUNS.findall(text)
    found: list[str] = _local.stemmer.stemWords(
        [word for _, word in runs if word and word not in _STOPWORDS]
    )
    for run, _ in runs:
        if run:
            found += [*run, *(run[i : i + 2] for i in range(len(run) - 1))]
    return found
