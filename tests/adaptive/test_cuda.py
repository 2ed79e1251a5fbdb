"""What only a GPU can show."""

import pytest
import torch

from agentttc.plugin.answers import Answers
from agentttc.plugin.wire import Ask, Status, unpack
from agentttc.probes.modules import DecodeStep, Position
from agentttc.probes.sequence import TrackedScorer
from rig.agreement import KINDS, readout_of

# Not `need`, since CI has no GPU.
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

ROWS, HIDDEN_SIZE, VOCABULARY = 32, 4096, 151_936


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@torch.inference_mode()
def test_a_probe_never_waits_for_the_device_and_agrees_with_the_cpu(kind, tmp_path):
    ask = Ask(source=readout_of(kind, tmp_path, "model", HIDDEN_SIZE).source)
    tensors = [torch.randn(ROWS, size).bfloat16() for size in (VOCABULARY, HIDDEN_SIZE)]
    tensors.append(torch.arange(ROWS))
    positions = [Position(str(row), row) for row in range(ROWS)]

    def columns(device):
        answer = Answers(tmp_path, torch.device(device), HIDDEN_SIZE, VOCABULARY).find(ask)
        step = DecodeStep(*(tensor.to(device) for tensor in tensors), positions)
        torch.cuda.set_sync_debug_mode("error")
        try:
            if isinstance(answer.probe, TrackedScorer):
                for row in range(ROWS):  # Each but the first is a fork.
                    answer.probe.seat(str(row), str(row - 1), range(row))
            output = answer(step)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert (output[:, 0] == Status.OK).all()  # A sync would have failed the probe.
        return unpack(output[:, 1:].cpu().double().numpy(), answer.probe.cells)

    assert columns("cuda") == pytest.approx(columns("cpu"), abs=2e-3)
