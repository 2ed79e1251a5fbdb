"""From what a request asks to the columns that answer it."""

import logging
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from agentttc.errors import InputError
from agentttc.plugin import wire
from agentttc.plugin.wire import Ask, Status
from agentttc.probes.card import Card, read_card
from agentttc.probes.files import check_fit, load_probe
from agentttc.probes.modules import DecodeStep, Probe
from agentttc.probes.signals import CONFIDENCE, LOGIT_SIGNALS, Readout

logger = logging.getLogger("vllm.agentttc")


class Answer:
    """A probe's columns, or a status alone. All requests that ask for the same share one."""

    def __init__(self, status: Status, device: torch.device, probe: Probe | None = None) -> None:
        self.status, self.probe = status, probe
        self.columns = wire.columns_for(probe.cells, probe.floats) if probe else 1
        self._place_values = torch.tensor(wire.PLACE_VALUES, dtype=torch.float32, device=device)

    def __call__(self, step: DecodeStep) -> Tensor:
        if not self.probe:
            return self._only(self.status, step)
        try:
            floats: Tensor = self.probe(step)
            if self.probe.cells:
                floats = self._pack(floats)
            floats = floats.nan_to_num(wire.MISSING, wire.MISSING, wire.MISSING)
            return functional.pad(floats, (1, 0), value=Status.OK)
        except Exception:  # Out of memory, say. Raising would end the server for everyone.
            logger.exception("a probe failed")
            return self._only(Status.FAILED, step)

    def _only(self, status: Status, step: DecodeStep) -> Tensor:
        return step.logits.new_full((len(step.logits), 1), status, dtype=torch.float32)

    def _pack(self, joints: Tensor) -> Tensor:
        size = len(wire.PLACE_VALUES)
        levels = functional.pad((joints.sqrt() * wire.LEVELS).round(), (0, -joints.shape[1] % size))
        # Not a matrix product, which a GPU may round to fewer bits.
        return (levels.view(len(joints), -1, size) * self._place_values).sum(-1)


class Answers:
    """Loads each probe when it is first asked for, so a new one needs no restart."""

    def __init__(
        self, folder: Path | None, device: torch.device, hidden_size: int, vocab_size: int
    ) -> None:
        self._folder, self._device, self._sizes = folder, device, (hidden_size, vocab_size)
        self._loaded: dict[tuple[frozenset[str], int], Answer] = {}
        self.refusals = {status: Answer(status, device) for status in Status}

    def find(self, ask: Ask) -> Answer:
        signals = frozenset(ask.source.split("+"))
        key = (signals, ask.top_k if CONFIDENCE in signals else 0)
        if key not in self._loaded:
            if signals <= LOGIT_SIGNALS:
                readout = Readout(ask.top_k, signals)
            elif card := self._card(ask.source):
                readout = Readout.of(card)
            else:
                return self.refusals[Status.NO_SUCH_PROBE]
            try:
                probe = load_probe(readout, self._device)
                if readout.probe:
                    check_fit(probe, readout.probe, *self._sizes)
            except InputError as error:
                logger.error("%s", error)
                return self.refusals[Status.UNUSABLE_PROBE]
            self._loaded[key] = Answer(Status.OK, self._device, probe)
        return self._loaded[key]

    def _card(self, id: str) -> Card | None:
        for path in self._folder.rglob("*.safetensors") if self._folder else ():
            with suppress(InputError):
                if (card := read_card(path)).id == id:
                    return card
        return None
