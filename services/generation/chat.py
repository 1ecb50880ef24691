"""What the chat back ends share: gathering a reply, and explaining a failure."""

from pydantic import HttpUrl, ValidationError

from services.errors import GeneratorBusy, GeneratorFailed, Misconfigured
from services.generation.generator import Reply, Task, TextSink
from services.generation.refusal import is_refusal, may_refuse

CONNECT_TIMEOUT_S = 3.0
CHECK_TIMEOUT_S = 5.0
KEEP_ALIVE_S = 4.0
"""Many servers close an idle connection at five seconds. A call sent just then is lost."""

MAX_DETAIL = 300
MAX_CHARACTERS_PER_TOKEN = 256
HELD_BACK_CHARACTERS = 200
"""A guarded reply may reason for a sentence or two before it declines."""


class Draft:
    """A reply as it arrives. What may be a refusal is kept from `on_text` until it is not."""

    def __init__(self, task: Task, model: str, on_text: TextSink | None) -> None:
        self._task = task
        self._model = model
        self._on_text = on_text
        self._received = self._text = ""
        self._sent = 0

    def add(self, piece: str) -> None:
        self._received += piece
        self._text = _without_reasoning(self._received)
        if len(self._received) > self._task.max_tokens * MAX_CHARACTERS_PER_TOKEN:
            raise GeneratorFailed(f"{self._model} ran far past the limit on answer tokens.")
        if self._on_text and (self._sent or not self._may_yet_refuse()):
            self._send()

    def finish(self, prompt_tokens: int, completion_tokens: int, *, truncated: bool) -> Reply:
        text = self._text.rstrip()
        if not text:
            advice = " It used up its tokens: raise max_answer_tokens." if truncated else ""
            raise GeneratorFailed(f"{self._model} gave an empty reply.{advice}")
        # What a client has already read cannot be taken back, so it stands as the answer.
        refused = self._task.guarded and not self._sent and is_refusal(text)
        if not refused:
            self._send()
        return Reply(text, self._model, prompt_tokens, completion_tokens, refused, truncated)

    def _may_yet_refuse(self) -> bool:
        short = len(self._text) < HELD_BACK_CHARACTERS
        return self._task.guarded and (short or may_refuse(self._text))

    def _send(self) -> None:
        if self._on_text and (piece := self._text[self._sent :].rstrip()):
            self._sent += len(piece)
            self._on_text(piece)


def _without_reasoning(received: str) -> str:
    """Some servers leave a model's reasoning before its reply. It may be still arriving."""
    text = received.lstrip()
    if text.startswith("<think>"):
        return text.partition("</think>")[2].lstrip()
    return "" if "<think>".startswith(text) else text


def require_url(url: str, setting: str, example: str) -> HttpUrl:
    try:
        return HttpUrl(url)
    except ValidationError as error:
        raise Misconfigured(f"{setting} must be a whole URL, such as {example}.") from error


def status_error(server: str, status: int, detail: str) -> GeneratorFailed:
    kind = GeneratorBusy if status in (408, 429) or status >= 500 else GeneratorFailed
    return kind(f"{server} answered {status}: {detail[:MAX_DETAIL]}")
