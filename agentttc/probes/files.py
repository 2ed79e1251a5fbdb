"""Writes probes to safetensors, and builds them from there or from the published checkpoints."""

import hashlib
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from agentttc.errors import InputError
from agentttc.probes.card import METADATA_KEY, Card, read_card
from agentttc.probes.modules import (
    Confidence,
    GridHead,
    Probe,
    ReservedGrid,
    SelfCertaintyProbe,
    SideBySide,
    StepMLP,
)
from agentttc.probes.sequence import SeqScorer, TrackedScorer
from agentttc.probes.signals import CONFIDENCE, SELF_CERTAINTY, Readout

Weights = Mapping[str, Tensor]


def save_probe(path: Path, card: Card, weights: Weights) -> Card:
    tensors = {name: tensor.detach().float().cpu().contiguous() for name, tensor in weights.items()}
    digest = hashlib.sha256(safetensors.torch.save(tensors) + card.model_dump_json().encode())
    card = card.model_copy(update={"id": digest.hexdigest()[:16]})
    write_whole(path, safetensors.torch.save(tensors, {METADATA_KEY: card.model_dump_json()}))
    return read_card(path)


def write_whole(path: Path, content: bytes) -> None:
    """A reader, such as a running server, sees all of the file or none."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another place") from None


def load_probe(readout: Readout, device: torch.device | str) -> Probe:
    if not (card := readout.probe):
        known = {CONFIDENCE: Confidence(readout.top_k), SELF_CERTAINTY: SelfCertaintyProbe()}
        probes = [known[signal] for signal in sorted(readout.signals)]
        return SideBySide(probes) if probes[1:] else probes[0]
    try:
        module = build(card, safetensors.torch.load_file(card.path))
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"cannot load {card.path}: {error}; copy it again") from None
    probe = TrackedScorer(module, card.steps) if isinstance(module, SeqScorer) else module
    return probe.to(device).eval().requires_grad_(False)


def check_fit(probe: Probe, card: Card, hidden_size: int, vocab_size: int) -> None:
    if probe.hidden_size not in (None, hidden_size) or card.reserved_ids.stop > vocab_size:
        raise InputError(
            f"{card.path} does not fit this model's hidden size or vocabulary; "
            f"make a new one with `{card.train_command}`"
        )


def build(card: Card, weights: Weights) -> Probe | SeqScorer:
    """The module that holds these weights. Its sizes come from their shapes."""
    # Gambit saves RoPE's frequencies, which follow from the card.
    weights = {name: tensor for name, tensor in weights.items() if not name.endswith("inv_freq")}
    try:
        module = _empty(card, weights)
        module.load_state_dict(weights)
    except (KeyError, IndexError, ValueError, RuntimeError):
        raise InputError(
            f"{card.path} does not hold the weights of a probe of kind {card.kind!r}; "
            "docs/reference/training.md lists the layouts"
        ) from None
    return module


def _empty(card: Card, weights: Weights) -> Probe | SeqScorer:
    if card.kind == "reserved":
        return ReservedGrid(card.reserved_ids)
    if card.kind == "sequence":
        width, hidden_size = weights["input_proj.1.weight"].shape
        gates = [tensor for name, tensor in weights.items() if name.endswith("gate.weight")]
        return SeqScorer(hidden_size, width, len(gates[0]), len(gates), card.heads, card.rope_base)
    hidden_size = weights["net.0.weight"].shape[1]
    if card.kind == "head":
        return GridHead(hidden_size, card.grid.cells)
    widths = [len(weights[f"net.{index}.weight"]) for index in range(0, len(weights) - 2, 2)]
    return StepMLP(hidden_size, widths)


def read_published(path: Path) -> tuple[Weights, dict[str, Any]]:
    """A STEP or Gambit checkpoint: its weights, and the card's fields that it settles."""
    try:
        with torch.serialization.safe_globals(_numpy_scalars()):
            saved = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, ValueError):
        saved = None
    weights = saved.get("model_state_dict", saved) if isinstance(saved, dict) else None
    if not isinstance(weights, dict) or not all(map(torch.is_tensor, weights.values())):
        raise InputError(
            f"{path} is not a torch checkpoint of tensors and plain values, and no other is "
            "unpickled; save its state dict alone"
        )
    if "input_proj.1.weight" not in weights:
        return weights, {"kind": "mlp"}
    config = saved.get("model_config") or {}
    stated = {"heads": config.get("nhead"), "rope_base": config.get("rope_base")}
    return weights, {"kind": "sequence"} | {key: value for key, value in stated.items() if value}


def _numpy_scalars() -> list[Any]:
    """The metrics beside the weights are numpy scalars, pickled by numpy 1 or 2."""
    scalar = np.float64(0).__reduce__()[0]
    names = [(scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")]
    return [*names, np.dtype, *(type(np.dtype(code)) for code in ("f4", "f8", "i4", "i8", "?"))]
