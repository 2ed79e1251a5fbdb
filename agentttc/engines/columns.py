"""Signals that come in a reply's logprob columns: the plugin's, or ZIP-RC's reserved tokens'."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from agentttc.engines.base import Readout, Tokens
from agentttc.engines.logprobs import read_pieces
from agentttc.errors import CapabilityError
from agentttc.plugin import PLUGIN_VARIABLE, PROBES_VARIABLE, wire
from agentttc.plugin.wire import Ask, Status
from agentttc.probes.grid import Floats

PLUGIN_FIX = (
    "in vLLM's environment, run `pip install .` from agentttc's checkout, and start it as "
    f"`{PLUGIN_VARIABLE}=1 vllm serve ...`"
)


@dataclass(frozen=True)
class Columns:
    readout: Readout
    # Without the plugin, they are the real logprobs of a model's reserved tokens.
    from_plugin: bool
    url: str

    @property
    def ids(self) -> range:
        """The tokens whose logprobs to request. For the plugin, any will do."""
        if self.readout.probe and not self.from_plugin:
            return self.readout.probe.reserved_ids
        return range(wire.columns_for(self.readout.cells, len(self.readout.signals)))

    def extra_args(self, **trace: Any) -> dict[str, str]:
        ask = Ask(source=self.readout.source, top_k=self.readout.top_k, **trace)
        return {wire.ASK: ask.model_dump_json(exclude_defaults=True)} if self.from_plugin else {}

    def sampling(self, extra_args: dict[str, Any], **trace: Any) -> dict[str, Any]:
        """The token API's sampling parameters that ask for the columns."""
        return {
            "logprobs": len(self.ids),
            "logprob_token_ids": list(self.ids),
            "extra_args": extra_args | self.extra_args(**trace),
        }

    def read(self, entries: Sequence[dict[str, Any]], ids: list[int] | None = None) -> Tokens:
        """`ids` are the sampled tokens, where the entries do not name them."""
        tokens = read_pieces(entries)
        tokens.ids = ids or tokens.ids
        if entries:
            table = self._table(entries, tokens.ids)
            output = self._unpack(table) if self.from_plugin else self._joints(table)
            tokens.signals, tokens.joints = self.readout.read(output)
        return tokens

    def _table(self, entries: Sequence[dict[str, Any]], sampled: list[int]) -> Floats:
        ids = self.ids
        width = 1 + len(ids)
        cells = [top["logprob"] for entry in entries for top in entry.get("top_logprobs") or ()]
        for row, id in enumerate(sampled):
            if id in ids:  # The sampled token comes first, and is not listed again.
                place = row * width + 1 + ids.index(id)
                cells[place:place] = cells[row * width : row * width + 1]
        if len(cells) != width * len(sampled):
            raise CapabilityError(f"{self.url} ignores logprob_token_ids; use vLLM 0.36")
        return np.array(cells, dtype=np.float64).reshape(-1, width)[:, 1:]

    def _unpack(self, table: Floats) -> Floats:
        failed = table[:, 0] == Status.FAILED  # That costs these tokens their values, and no more.
        table[failed] = wire.MISSING
        if len(wrong := table[(table[:, 0] != Status.OK) & ~failed, 0]):
            raise CapabilityError(self._explain(wrong[0]))
        return wire.unpack(table[:, 1:], self.readout.cells)

    def _joints(self, logprobs: Floats) -> Floats:
        if (logprobs <= wire.MISSING).all(-1).any():
            raise CapabilityError(
                f"{self.url} masks the reserved tokens' logprobs; start vLLM without "
                "--masked-token-ids, and use no grammar, or install agentttc's plugin"
            )
        weights = np.exp(logprobs - logprobs.max(-1, keepdims=True))
        joints: Floats = weights / weights.sum(-1, keepdims=True)
        return joints

    def _explain(self, status: float) -> str:
        card = self.readout.probe
        name = card.path if card else self.readout.source
        explanations: dict[float, str] = {
            Status.NO_SUCH_PROBE: (
                f"does not have {name}; copy it to the server's {PROBES_VARIABLE} folder, or "
                f"start vLLM as `{PROBES_VARIABLE}={card and card.path.parent} vllm serve ...`"
            ),
            Status.UNUSABLE_PROBE: (
                f"cannot use {name}, which is damaged or for another model; see the server's "
                f"log, and make a new one with `{card and card.train_command}`"
            ),
            Status.SPECULATION: (
                f"cannot run {name}, a SeqScorer, on speculated tokens; start vLLM without "
                "--speculative-config, or use `agentttc train scorer --kind mlp`"
            ),
            Status.BAD_ASK: "has a plugin of another release; install the same agentttc there",
        }
        absent = f"lacks agentttc's plugin, which {name} needs; {PLUGIN_FIX}"
        return f"{self.url} {explanations.get(status, absent)}"
