"""The names of the per-token signals, and how a probe's floats become them."""

from dataclasses import dataclass
from typing import NamedTuple

from agentttc.probes.card import GRID_KINDS, Card
from agentttc.probes.grid import Floats

CONFIDENCE = "confidence"
SELF_CERTAINTY = "self_certainty"
EXPECTED_REWARD = "expected_reward"
EXPECTED_LENGTH = "expected_length"
STEP_SCORE = "step_score"

GRID_SIGNALS = frozenset({EXPECTED_REWARD, EXPECTED_LENGTH})
LOGIT_SIGNALS = frozenset({CONFIDENCE, SELF_CERTAINTY})
ALL_SIGNALS = GRID_SIGNALS | LOGIT_SIGNALS | {STEP_SCORE}


class ProbeReading(NamedTuple):
    signals: dict[str, list[float]]
    joints: list[Floats]


@dataclass(frozen=True)
class Readout:
    """The signals to report for each token. Those of a token describe the text before it."""

    top_k: int = 5
    # Those of one probe: either or both of LOGIT_SIGNALS, or a trained one's.
    signals: frozenset[str] = frozenset({CONFIDENCE})
    probe: Card | None = None

    @classmethod
    def of(cls, probe: Card) -> "Readout":
        signals = GRID_SIGNALS if probe.kind in GRID_KINDS else frozenset({STEP_SCORE})
        return cls(signals=signals, probe=probe)

    @property
    def source(self) -> str:
        """Names the probe: a trained one's id, or the signals of one that has no weights."""
        return self.probe.id if self.probe else "+".join(sorted(self.signals))

    @property
    def is_plain(self) -> bool:
        """Whether a server's ordinary top logprobs are enough for it."""
        return self.signals == {CONFIDENCE}

    @property
    def cells(self) -> int:
        """The size of the joint that the probe gives; 0 if it gives one number a signal."""
        return self.probe.grid.cells if self.probe and self.probe.kind in GRID_KINDS else 0

    def read(self, output: Floats) -> ProbeReading:
        """`output` is the probe's, one row a token."""
        if not (self.probe and self.cells):
            return ProbeReading(dict(zip(sorted(self.signals), output.T.tolist(), strict=True)), [])
        grid = self.probe.grid
        signals = {
            EXPECTED_REWARD: grid.expected_reward(output).tolist(),
            EXPECTED_LENGTH: grid.expected_length(output).tolist(),
        }
        return ProbeReading(signals, list(output))
