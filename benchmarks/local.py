"""A fan-out on the local engine, beside transformers' `generate(num_return_sequences=32)`.

Each side runs in a process of its own, so that each has its own peak memory.
"""

import asyncio
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import torch
from common import ROOT, argument_parser, print_figures, print_table
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from agentttc.engines.base import ChatRequest, Extension, Readout
from agentttc.engines.local.engine import load
from agentttc.engines.local.settings import LocalSettings
from agentttc.engines.local.template import render

CANDIDATES = 32
SAMPLING = {"temperature": 0.7, "top_p": 0.95, "top_k": 0}


def make_request(model: str, prompt_tokens: int, new_tokens: int) -> ChatRequest:
    tokenizer = AutoTokenizer.from_pretrained(model)
    frame = len(render(tokenizer, {"messages": [{"role": "user", "content": ""}]}))
    text = " ".join((ROOT / "LICENSE").read_text().split() * 20)
    text = tokenizer.decode(tokenizer.encode(text, verbose=False)[: prompt_tokens - frame])
    messages = [{"role": "user", "content": text}]
    return {"messages": messages, "max_tokens": new_tokens, "ignore_eos": True} | SAMPLING


async def _fan_out(model: str, request: ChatRequest) -> tuple[float, int]:
    engine = await load(model, LocalSettings(device="cpu"))
    start = time.perf_counter()
    prefix = await engine.open(request)

    async def decode(candidate: int) -> int:
        stream = prefix.decode(Extension(candidate, (), candidate, Readout()))
        return sum([len(tokens) async for tokens in stream])

    decoded = sum(await asyncio.gather(*map(decode, range(CANDIDATES))))
    return time.perf_counter() - start, decoded


def local(model: str, request: ChatRequest) -> tuple[float, int]:
    return asyncio.run(_fan_out(model, request))


def generate(model: str, request: ChatRequest) -> tuple[float, int]:
    tokenizer = AutoTokenizer.from_pretrained(model)
    module: Any = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    start = time.perf_counter()
    prompt = torch.tensor([render(tokenizer, request)])
    output = module.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=True,
        num_return_sequences=CANDIDATES,
        min_new_tokens=request["max_tokens"],
        max_new_tokens=request["max_tokens"],
        **SAMPLING,
    )
    return time.perf_counter() - start, output[:, prompt.shape[1] :].numel()


def measure(
    side: Callable[[str, ChatRequest], tuple[float, int]], model: str, request: ChatRequest
) -> tuple[float, int, float]:
    disable_progress_bar()
    seconds, decoded = side(model, request)
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, decoded, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()
    prompt_tokens, new_tokens = (1000, 32) if options.quick else (2000, 128)
    request = make_request(options.model, prompt_tokens, new_tokens)

    results = {}
    for side in (local, generate):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            results[side.__name__] = process.submit(measure, side, options.model, request).result()

    print_table(
        f"{CANDIDATES} candidates of {new_tokens} tokens from a {prompt_tokens}-token prompt",
        ["", "seconds", "tokens decoded", "peak memory, GB"],
        [(name, *result) for name, result in results.items()],
    )
    figures: dict[str, object] = {"prompt_tokens": prompt_tokens, "new_tokens": new_tokens}
    for name, (seconds, _, peak) in results.items():
        figures |= {f"{name}_seconds": round(seconds, 1), f"{name}_peak_gb": round(peak, 2)}
    figures["speedup"] = round(results["generate"][0] / results["local"][0], 2)
    figures["memory_ratio"] = round(results["local"][2] / results["generate"][2], 3)
    print_figures(figures)


if __name__ == "__main__":
    main()
