"""What each probe adds to a decode step at batch 32, on a GPU. The target is 2% on an 8B model.

    AGENTTTC_PROBES=probes vllm serve Qwen/Qwen3-8B --enable-scale-out
    python benchmarks/probes.py --url http://localhost:8000/v1 --probes probes

The probes have random weights of the published sizes. With no --url it starts the CPU test rig,
which checks the script and says nothing about a GPU.
"""

import asyncio
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from common import argument_parser, print_figures, print_table
from transformers import AutoConfig

from agentttc.config import TTCConfig
from agentttc.engines.base import Extension, Readout
from agentttc.engines.models import find_model
from agentttc.engines.server import Endpoint
from agentttc.step.replicas import server_at
from rig import vllm as rig
from rig.agreement import engine_at, readout_of

BATCH = 32
KINDS = ["confidence", "self_certainty", "head", "reserved", "mlp", "sequence"]


async def step_seconds(engine, readout, tokens):
    """Timed between each sibling's first chunk and its last, which leaves out the prefill."""
    request = {"messages": [{"role": "user", "content": "Go on. " * 100}], "ignore_eos": True}
    prefix = await engine.open(request | {"max_tokens": tokens})

    async def sibling(index):
        runs = prefix.decode(Extension(index, (), index, readout))
        arrivals = [(time.perf_counter(), len(run)) async for run in runs]
        return (arrivals[-1][0] - arrivals[0][0]) / sum(count for _, count in arrivals[1:])

    return statistics.median(await asyncio.gather(*map(sibling, range(BATCH))))


async def measure(url, folder, tokens, repeats):
    model = await find_model(server_at(Endpoint(url), TTCConfig()), None)
    engine = await engine_at(url, model.id)
    name = (await engine.probes.model_names())[0]
    hidden_size = AutoConfig.from_pretrained(name).get_text_config().hidden_size
    readouts = {"none": None} | {
        kind: readout_of(kind, folder, name, hidden_size) for kind in KINDS
    }
    readouts["confidence"] = Readout()
    for readout in filter(None, readouts.values()):
        await engine.prepare(readout)
    times = {kind: [] for kind in readouts}
    for _ in range(repeats):  # In turns, so that a drift in the clock rate falls on all alike.
        for kind, readout in readouts.items():
            times[kind].append(await step_seconds(engine, readout, tokens))
    return name, {kind: statistics.median(values) for kind, values in times.items()}


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--url", help="a vLLM server with the plugin, and no other load")
    parser.add_argument("--probes", type=Path, default=rig.PROBES, help="its AGENTTTC_PROBES")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        url = arguments.url or stack.enter_context(rig.serve()).url
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=arguments.probes)))
        size = (24, 1) if arguments.quick else (512, 5)
        model, seconds = asyncio.run(measure(url, folder, *size))
    added = {kind: round(seconds[kind] / seconds["none"] - 1, 4) for kind in KINDS}
    rows = [[kind, 1000 * value, added.get(kind, "")] for kind, value in seconds.items()]
    print_table(f"{model}, batch {BATCH}", ["probe", "ms a step", "share added"], rows)
    print_figures({"model": model, "probe_overhead": max(added.values()), **added})


if __name__ == "__main__":
    main()
