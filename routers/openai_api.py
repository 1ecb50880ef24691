"""/v1/chat/completions and /v1/models, for OpenAI's clients. A model is a profile."""

import time
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from policies.profiles import Profile
from routers.answers import AnswerReply
from routers.openai_errors import ModelNotFound
from routers.openai_request import ChatRequest
from routers.schemas import DecisionView, Usage
from routers.state import gateway_of
from routers.streaming import answer_as_stream, answer_once, event
from services.answering import Answer, Ask
from services.pipeline import Reason
from services.retrieval.passages import Passage

router = APIRouter(prefix="/v1", tags=["OpenAI"])

FinishReason = Literal["stop", "length"]

_STARTED = int(time.time())
_EXTRAS = ("refused", "reason", "sources", "decision", "timing")


class AssistantMessage(BaseModel):
    role: Literal["assistant"] = "assistant"
    content: str
    refusal: None = None


class Choice(BaseModel):
    index: Literal[0] = 0
    message: AssistantMessage
    finish_reason: FinishReason
    logprobs: None = None


class Completion(BaseModel):
    id: str
    object: Literal["chat.completion"] = "chat.completion"
    created: int
    model: str
    choices: list[Choice]
    usage: Usage
    refused: bool
    reason: Reason | None
    sources: tuple[Passage, ...]
    decision: DecisionView
    timing: dict[str, float]


class Model(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int = _STARTED
    owned_by: Literal["ragdial"] = "ragdial"


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


class _Chunks:
    def __init__(self, ask: Ask, *, with_usage: bool) -> None:
        self._with_usage = with_usage
        self._opening = {"role": "assistant"}
        self._common: dict[str, object] = {
            "id": ask.id,
            "object": "chat.completion.chunk",
            "created": int(time.time()),
            "model": ask.profile,
        }
        if with_usage:
            self._common["usage"] = None

    def text(self, piece: str) -> str:
        delta, self._opening = self._opening | {"content": piece}, {}
        return event(self._chunk(delta, None))

    def end(self, answer: Answer) -> str:
        reply = AnswerReply.of(answer).model_dump(mode="json")
        chunks = [self._chunk({}, _finish_reason(answer)) | {key: reply[key] for key in _EXTRAS}]
        if self._with_usage:
            chunks.append(self._common | {"choices": [], "usage": reply["usage"]})
        return "".join(map(event, chunks)) + "data: [DONE]\n\n"

    def error(self, status: int, body: dict[str, Any]) -> str:
        return event(body)

    def _chunk(self, delta: dict[str, str], finish: FinishReason | None) -> dict[str, object]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish, "logprobs": None}
        return self._common | {"choices": [choice]}


@router.post(
    "/chat/completions",
    response_model=Completion,
    responses={200: {"content": {"text/event-stream": {}}}},
)
async def chat_completion(body: ChatRequest, request: Request) -> Completion | Response:
    """Answer the last user message from the documents. The `id` works on /feedback."""
    ask = body.ask(_profile(request, body.model))
    if body.stream:
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        return await answer_as_stream(request, ask, _Chunks(ask, with_usage=with_usage))
    answer = await answer_once(request, ask)
    reply = AnswerReply.of(answer)
    message = AssistantMessage(content=reply.answer)
    return Completion(
        id=reply.id,
        created=int(answer.decision.time),
        model=body.model,
        choices=[Choice(message=message, finish_reason=_finish_reason(answer))],
        usage=reply.usage,
        **{key: getattr(reply, key) for key in _EXTRAS},
    )


@router.get("/models")
async def list_models(request: Request) -> ModelList:
    """The profiles, with the default first: chat front ends select that one."""
    config = gateway_of(request).router.config
    names = dict.fromkeys([config.default_profile, *config.profiles])
    return ModelList(data=[Model(id=name) for name in names])


@router.get("/models/{model}")
async def get_model(model: str, request: Request) -> Model:
    return Model(id=_profile(request, model).name)


def _profile(request: Request, model: str) -> Profile:
    profiles = gateway_of(request).router.config.profiles
    if model not in profiles:
        raise ModelNotFound(
            f"`model` names a profile, and none is named {model[:80]!r}. Use one of "
            f"{', '.join(profiles)}, or add a profile of that name to ragdial.toml."
        )
    return profiles[model]


def _finish_reason(answer: Answer) -> FinishReason:
    return "length" if answer.result.truncated else "stop"
