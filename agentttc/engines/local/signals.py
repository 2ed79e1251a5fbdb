"""Where a step's raw logits and final hidden states become signals."""

from collections.abc import Sequence

from agentttc.engines.base import Readout
from agentttc.engines.local.model import Model
from agentttc.probes.files import check_fit, load_probe
from agentttc.probes.modules import DecodeStep, Probe
from agentttc.probes.sequence import TrackedScorer
from agentttc.probes.signals import ProbeReading


class SignalReader:
    """Runs the same probes as the vLLM plugin."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._probes: dict[Readout, Probe] = {}

    def probe(self, readout: Readout) -> Probe:
        if readout not in self._probes:
            probe = load_probe(readout, self._model.device)
            if readout.probe:
                hidden_size = self._model.module.config.get_text_config().hidden_size
                check_fit(probe, readout.probe, hidden_size, self._model.vocab_size)
            self._probes[readout] = probe
        return self._probes[readout]

    def seat(self, readout: Readout | None, trace: str, parent: str, reply: list[int]) -> None:
        if readout and isinstance(probe := self.probe(readout), TrackedScorer):
            probe.seat(trace, parent, reply)

    def __call__(self, step: DecodeStep, readouts: Sequence[Readout | None]) -> list[ProbeReading]:
        readings = [ProbeReading({}, []) for _ in readouts]
        for readout in filter(None, set(readouts)):
            asked = [each == readout for each in readouts]
            positions = [p if own else None for p, own in zip(step.positions, asked, strict=True)]
            output = self.probe(readout)(step._replace(positions=positions)).cpu().double().numpy()
            for row, own in enumerate(asked):
                if own:
                    readings[row] = readout.read(output[row : row + 1])
        return readings
