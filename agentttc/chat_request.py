"""Checks the parts of a caller's chat request that we read. The server judges the rest."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from agentttc.engines.base import ChatRequest
from agentttc.errors import InputError

# Their results cannot be had for a chosen reply.
_WANT_MORE_THAN_A_MESSAGE = (
    "audio",
    "echo",
    "functions",
    "logprobs",
    "prompt_logprobs",
    "return_token_ids",
    "top_logprobs",
    "use_beam_search",
)


class MalformedRequestError(InputError):
    def __init__(self, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.param = param


class _Shape(BaseModel):
    model_config = ConfigDict(strict=True)


class _Part(_Shape):
    text: str = ""


def _parts_of(content: Any) -> Any:
    if not isinstance(content, str | list | None):
        raise ValueError("it must be a string, a list of parts, or null")
    return [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []


class _Message(_Shape):
    role: str
    content: Annotated[list[_Part], BeforeValidator(_parts_of)] = []
    tool_calls: list[dict[str, Any]] | None = None


class _Schema(_Shape):
    properties: dict[str, Any] | None = None
    required: list[str] | None = None


class _Function(_Shape):
    name: str
    parameters: _Schema | None = None


class _Tool(_Shape):
    function: _Function | None = None


class _Request(_Shape):
    model: str = Field(min_length=1)
    messages: list[_Message] = Field(min_length=1, fail_fast=True)
    tools: list[_Tool] | None = Field(default=None, fail_fast=True)
    n: int | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    max_tokens: float | None = None
    max_completion_tokens: float | None = None
    logit_bias: dict[Any, Any] | None = None


def check_request(request: Any) -> None:
    try:
        _Request.model_validate(request)
    except ValidationError as error:
        problem = error.errors()[0]
        param = ".".join(map(str, problem["loc"])) or None
        reason = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "model_type":
            reason = "it must be a JSON object"
        raise MalformedRequestError(f"{param or 'the request'}: {reason}", param) from None


def reason_not_to_select(request: ChatRequest) -> str | None:
    """What the request asks for that one chosen message cannot give."""
    if request.get("n") not in (None, 1):
        return "n"
    if any(not tool.get("function") for tool in request.get("tools") or ()):
        return "tools that are not functions"
    return next(filter(request.get, _WANT_MORE_THAN_A_MESSAGE), None)
