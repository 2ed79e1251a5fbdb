"""Finds the user's model among those that a server lists, if it lists them."""

import difflib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agentttc.engines.server import Server
from agentttc.errors import (
    EngineError,
    ModelNotFoundError,
    RequestRejectedError,
    ServerUnavailableError,
)

# A server that is down at first contact is more often misaddressed than restarting.
FIRST_CONTACT_RETRIES = 2

# LiteLLM's, which no server has in a model's name.
_CLIENT_PREFIX = re.compile(r"^(?:hosted_vllm|litellm_proxy|ollama_chat|openrouter|lm_studio)/")
_DECORATION = re.compile(r"^models/|:latest$")
_SELF_SERVED = ("vllm", "sglang", "llamacpp", "llama-swap", "library")


@dataclass(frozen=True)
class ServedModel:
    id: str
    window: int | None = None
    owner: str | None = None
    # Names the weights, which can change behind one served name.
    root: str | None = None
    priced: bool = False
    # Where the server does not list it: the nearest names that it does.
    listed_instead: tuple[str, ...] | None = None

    @property
    def on_vllm(self) -> bool:
        return self.owner == "vllm"

    @property
    def on_llama_cpp(self) -> bool:
        return self.owner == "llamacpp"

    @property
    def self_served(self) -> bool:
        """Whether the entry is one that an inference engine writes, with no provider between."""
        return self.owner in _SELF_SERVED


async def list_models(server: Server) -> list[ServedModel]:
    """Empty where a gateway hides the list, or sends something else in its place."""
    try:
        text = await server.retrying(lambda: server.text("models"), FIRST_CONTACT_RETRIES)
        listing = json.loads(text)
    except (RequestRejectedError, ServerUnavailableError) as error:
        # The others may pass, and it would be wrong to remember that there is no list.
        if error.status in (None, 401, 408, 502, 503, 504) and "scope" not in str(error):
            raise
        return []
    except ValueError:
        return []
    if isinstance(listing, dict):
        listing = listing.get("data") or listing.get("models")
    return list(_models_in(listing)) if isinstance(listing, list) else []


def _models_in(entries: list[Any]) -> Iterator[ServedModel]:
    for entry in entries:
        entry = entry if isinstance(entry, dict) else {"id": entry}
        if id := _text(entry, "id") or _text(entry, "model") or _text(entry, "name"):
            window = str(entry.get("max_model_len"))
            yield ServedModel(
                id,
                window=(int(window) or None) if window.isdecimal() else None,
                owner=_text(entry, "owned_by"),
                root=_text(entry, "root"),
                priced=_has_price(entry.get("pricing")),
            )


def _text(entry: dict[str, Any], key: str) -> str | None:
    return value if isinstance(value := entry.get(key), str) else None


def _has_price(pricing: Any) -> bool:
    prices = pricing.values() if isinstance(pricing, dict) else ()
    return any(re.fullmatch(r"[0.]*[1-9][\d.e-]*", str(price)) for price in prices)


async def find_model(server: Server, name: str | None) -> ServedModel:
    """The exact name, else the name without a LiteLLM prefix. None is the server's first model.

    Only vLLM's list is known to be whole. Elsewhere a request shows whether a name is served.
    """
    listed = await list_models(server)
    models = {model.id: model for model in listed if "*" not in model.id}
    if not name:
        if not models:
            raise EngineError(
                f"{server.endpoint.public_url} lists no models; name one, and check that "
                "base_url ends in /v1"
            )
        return next(iter(models.values()))
    names = [name, name.partition("/")[2]]
    plain = {_plain(id): model for id, model in models.items()}
    for model in (*map(models.get, names), *map(plain.get, map(_plain, names))):
        if model:
            return model
    nearest = tuple(difflib.get_close_matches(name, models, n=5, cutoff=0))
    unlisted = ServedModel(_CLIENT_PREFIX.sub("", name), listed_instead=nearest)
    if listed and all(model.on_vllm for model in listed):
        raise not_served(server, name, nearest)
    return unlisted


def _plain(name: str) -> str:
    return _DECORATION.sub("", name).lower()


def not_served(server: Server, name: str, nearest: tuple[str, ...]) -> ModelNotFoundError:
    fix = (
        f"set the model name to one that it does ({', '.join(nearest)}), or start vLLM with "
        "--served-model-name"
        if nearest
        else "it lists no models, so check the name, and that base_url ends in /v1"
    )
    return ModelNotFoundError(f"{server.endpoint.public_url} does not serve {name!r}; {fix}")
