"""Fetch and load a model. All that can be known to fail does so before the weights are fetched."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from agentttc.engines.local.memory import check_pool, estimate_token_bytes, free_bytes, gigabytes
from agentttc.engines.local.model import Model, check_config
from agentttc.engines.local.settings import LocalSettings
from agentttc.errors import CapabilityError, ModelNotFoundError, SetupError


def load_model(name: str, settings: LocalSettings, candidates: int) -> tuple[Model, Any]:
    """The model and its tokenizer."""
    device = pick_device(settings.device)
    with fetching(name):
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        check_config(name, config)
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if not tokenizer.chat_template:
            raise CapabilityError(f"{name} has no chat template. Use an instruction-tuned model")
        dtype = _dtype(settings.dtype, device, config)
        spare = _room_beside(name, config, device, dtype)
        if "max_tokens" in settings.model_fields_set:  # Otherwise the first request will say.
            check_pool(candidates, settings.max_tokens, estimate_token_bytes(config, dtype), spare)
        module = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, trust_remote_code=False)
    return Model(name, module.to(device)), tokenizer


def pick_device(name: str) -> torch.device:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    chosen = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if chosen not in present:
        raise SetupError(f"torch finds no {name}. Set ttc.local.device to {' or '.join(present)}")
    return torch.device(chosen)


def _dtype(name: str, device: torch.device, config: Any) -> torch.dtype:
    if name != "auto":
        return getattr(torch, name)  # type: ignore[no-any-return]
    return torch.float32 if device.type == "cpu" else config.dtype or torch.float32


def _room_beside(name: str, config: Any, device: torch.device, dtype: torch.dtype) -> int:
    with torch.device("meta"):
        skeleton = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    weights: int = skeleton.num_parameters() * dtype.itemsize
    free = free_bytes(device)
    if weights > free:
        raise SetupError(
            f"{name} needs {gigabytes(weights)} on {device}, and {gigabytes(free)} is free. "
            "Use a smaller model"
        )
    return free - weights


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """A failure would be a screen of retries and several paragraphs. Make it one line."""
    retries = logging.getLogger("huggingface_hub.utils._http")
    level = retries.level
    retries.setLevel(logging.ERROR)
    try:
        yield
    except (CapabilityError, SetupError):
        raise
    except Exception as error:
        causes: list[BaseException] = [error]
        while cause := causes[-1].__cause__:
            causes.append(cause)
        raise _explain(name, causes) from error
    finally:
        retries.setLevel(level)


def _explain(name: str, causes: list[BaseException]) -> Exception:
    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    detail = str(causes[-1]).strip().partition("\n")[0].rstrip(".")
    if caused_by(GatedRepoError):
        return ModelNotFoundError(f"{name} is gated. Accept its terms, then run: hf auth login")
    if caused_by(RepositoryNotFoundError, HFValidationError):
        return ModelNotFoundError(
            f"{name} is neither a folder nor a model on the hub. Check its spelling"
        )
    if caused_by(SafetensorError):
        return SetupError(f"the weights of {name} are damaged ({detail}). Fetch them again")
    if isinstance(causes[0], ValueError):
        return CapabilityError(f"transformers cannot load {name} as a chat model: {detail}")
    return SetupError(
        f"could not fetch {name} ({detail}). Check its name, the connection and the disk space"
    )
