"""What each probe costs a GPU in one decode step, with no server. Needs CUDA.

The probes have random weights, and read random logits and hidden states of Qwen3-8B's sizes.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import torch
from common import argument_parser, print_figures, print_table

from agentttc.plugin.answers import Answers
from agentttc.plugin.wire import Ask
from agentttc.probes.modules import DecodeStep, Position
from agentttc.probes.sequence import TrackedScorer
from rig.agreement import readout_of

HIDDEN_SIZE, VOCABULARY = 4096, 151_936
BATCHES = (32, 256)
KINDS = ["confidence", "self_certainty", "head", "reserved", "mlp", "sequence"]
WARM_UP = 10


@torch.inference_mode()
def measure(kind, rows, folder, repeats):
    """Median milliseconds from the call until the GPU is done, and the peak of added MB."""
    ask = Ask(source=readout_of(kind, folder, "model", HIDDEN_SIZE).source)
    answer = Answers(folder, torch.device("cuda"), HIDDEN_SIZE, VOCABULARY).find(ask)
    with torch.device("cuda"):
        tensors = [torch.randn(rows, size).bfloat16() for size in (VOCABULARY, HIDDEN_SIZE)]
        tensors.append(torch.arange(rows))
    if isinstance(answer.probe, TrackedScorer):
        for row in range(rows):
            answer.probe.seat(str(row), None, [])
    torch.cuda.reset_peak_memory_stats()
    held, times = torch.cuda.memory_allocated(), []
    for length in range(WARM_UP + repeats):
        step = DecodeStep(*tensors, [Position(str(row), length) for row in range(rows)])
        torch.cuda.synchronize()
        started = time.perf_counter()
        answer(step)
        torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - started))
    return median(times[WARM_UP:]), (torch.cuda.max_memory_allocated() - held) / 1e6


def main():
    repeats = 20 if argument_parser(__doc__).parse_args().quick else 200
    if not torch.cuda.is_available():
        print("Skipped: this benchmark needs a CUDA GPU.", file=sys.stderr)
        return print_figures({})
    with tempfile.TemporaryDirectory() as folder:
        results = {(k, n): measure(k, n, Path(folder), repeats) for k in KINDS for n in BATCHES}
    title = f"A probe in a decode step, on {torch.cuda.get_device_name()}"
    rows = [[*key, *result] for key, result in results.items()]
    print_table(title, ["probe", "rows", "ms", "peak MB"], rows)
    return print_figures({f"{kind}_{n}_ms": round(ms, 3) for (kind, n), (ms, _) in results.items()})


if __name__ == "__main__":
    main()
