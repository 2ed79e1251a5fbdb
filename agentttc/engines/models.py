"""Finds the user's model among those that a server lists."""

import difflib
from dataclasses import dataclass

from agentttc.engines.server import Server
from agentttc.errors import EngineError, ModelNotFoundError, RequestRejectedError

# A server that is down at first contact is more often misaddressed than restarting.
FIRST_CONTACT_RETRIES = 2


@dataclass(frozen=True)
class ServedModel:
    id: str
    window: int | None
    owner: str | None

    @property
    def on_vllm(self) -> bool:
        return self.owner == "vllm"

    @property
    def on_llama_cpp(self) -> bool:
        return self.owner == "llamacpp"


async def list_models(server: Server) -> list[ServedModel]:
    url = server.endpoint.public_url
    try:
        listing = await server.retrying(lambda: server.json("models"), FIRST_CONTACT_RETRIES)
        return [
            ServedModel(model["id"], model.get("max_model_len"), model.get("owned_by"))
            for model in listing["data"]
        ]
    except RequestRejectedError as error:
        if error.status != 404:
            raise
    except (KeyError, TypeError):
        pass
    raise EngineError(f"{url} lists no models; base_url should end in /v1")


async def find_model(server: Server, name: str | None) -> ServedModel:
    """The exact name, else the name without a LiteLLM prefix. None is the server's first model."""
    models = {model.id: model for model in await list_models(server)}
    names = [name, name.partition("/")[2]] if name else list(models)
    for candidate in names:
        if candidate in models:
            return models[candidate]
    served = difflib.get_close_matches(name or "", models, n=5, cutoff=0)
    raise ModelNotFoundError(
        f"{server.endpoint.public_url} does not serve {name!r}; set the model name to one that "
        f"it does ({', '.join(served) or 'none'}), or start vLLM with --served-model-name"
    )
