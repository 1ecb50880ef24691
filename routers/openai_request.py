"""OpenAI's chat request, and the question that it asks."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, StringConstraints, field_validator

from policies.profiles import Profile
from routers.body_limit import MAX_JSON_BYTES
from routers.openai_errors import UnsupportedParameter
from routers.schemas import MAX_QUESTION_CHARACTERS, DocumentFilter, Label, Strict, not_blank
from services.answering import Ask
from services.generation.generator import Turn

# Wrappers around the SDK send these unasked. With these values they ask for nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "frequency_penalty": (0,),
    "functions": ([],),
    "logit_bias": ({},),
    "logprobs": (False,),
    "modalities": (["text"],),
    "n": (1,),
    "parallel_tool_calls": (True, False),
    "presence_penalty": (0,),
    "response_format": ({"type": "text"},),
    "service_tier": ("auto", "default"),
    "stop": ([],),
    "store": (False,),
    "tool_choice": ("none", "auto"),
    "tools": ([],),
    "top_logprobs": (0,),
    "top_p": (1,),
}
_CALLER_LABELS = {"user", "safety_identifier", "prompt_cache_key", "metadata"}
_OPENAI_TEMPERATURE = 1

TokenLimit = Annotated[int, Field(ge=1)]


def _joined(content: object) -> object:
    if not isinstance(content, list):
        return content
    for part in content:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind != "text":
            raise ValueError(f"only `text` parts are supported, not {str(kind)[:40]!a}")
        if not isinstance(part.get("text"), str):
            raise ValueError("a `text` part needs a string as its `text`")
    return "\n".join(part["text"] for part in content)


class Message(Strict):
    # A reply's own message comes back as an earlier turn, with its empty fields.
    model_config = ConfigDict(extra="ignore")

    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[
        str,
        StringConstraints(max_length=MAX_JSON_BYTES),
        BeforeValidator(_joined, json_schema_input_type=str | list[dict[str, str]]),
    ]
    tool_calls: Any = None
    function_call: Any = None
    audio: Any = None

    @field_validator("tool_calls", "function_call", "audio")
    @classmethod
    def _is_empty(cls, value: object) -> None:
        if value:
            raise ValueError("is not supported; send text only")

    @property
    def turn(self) -> Turn:
        return Turn("system" if self.role == "developer" else self.role, self.content)


class StreamOptions(Strict):
    include_usage: bool | None = None
    include_obfuscation: Literal[False] | None = None


class ChatRequest(Strict):
    model_config = ConfigDict(extra="allow")  # so that `ask` can name all that it doesn't support

    model: Label = Field(description="A profile.", examples=["balanced"])
    messages: list[Message] = Field(
        examples=[[{"role": "user", "content": "How long are deleted files kept?"}]]
    )
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: TokenLimit | None = None
    max_completion_tokens: TokenLimit | None = None
    temperature: float | None = Field(None, description="Only what the profile's actions use.")
    action: Label | None = Field(None, description="Pins an action, bypassing the policy.")
    filter: DocumentFilter | None = None

    @field_validator("messages")
    @classmethod
    def _end_in_a_question(cls, messages: list[Message]) -> list[Message]:
        spoken = [message for message in messages if message.turn.role != "system"]
        if not spoken or spoken[-1].role != "user":
            raise ValueError("must end in a `user` message, which is the question")
        if len(not_blank(spoken[-1].content)) > MAX_QUESTION_CHARACTERS:
            raise ValueError(f"the question may have {MAX_QUESTION_CHARACTERS} characters at most")
        return messages

    def ask(self, profile: Profile) -> Ask:
        self._refuse_unsupported()
        self._refuse_other_temperatures(profile)
        turns = [message.turn for message in self.messages]
        question = turns.pop(max(i for i, turn in enumerate(turns) if turn.role == "user"))
        limits = filter(None, (self.max_tokens, self.max_completion_tokens))
        return Ask(
            question.text.strip(),
            profile.name,
            self.action,
            self.filter,
            history=tuple(turns),
            max_answer_tokens=min(limits, default=None),
        )

    def _refuse_unsupported(self) -> None:
        names = [
            name[:80]
            for name, value in (self.model_extra or {}).items()
            if name not in _CALLER_LABELS and value not in (None, *_NEUTRAL.get(name, ()))
        ]
        if names:
            listed = ", ".join(map(ascii, names[:20]))
            raise UnsupportedParameter(names[0], f"Not supported, so leave out: {listed}.")

    def _refuse_other_temperatures(self, profile: Profile) -> None:
        used = {action.temperature for action in profile.actions if action.mode != "refuse"}
        if self.temperature not in (None, _OPENAI_TEMPERATURE) and used != {self.temperature}:
            raise UnsupportedParameter(
                "temperature",
                f"The actions of the profile {profile.name} set 'temperature'. Leave it out, "
                "or set it on an action in ragdial.toml.",
            )
