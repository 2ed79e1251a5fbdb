"""A fan-out on the local engine, beside transformers' `generate(num_return_sequences=32)`.

Each side runs in a process of its own, so that each has its own peak memory. On CUDA that is
the GPU's.
"""

import asyncio
import resource
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import torch
from common import ROOT, argument_parser, print_figures, print_table
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from agentttc.engines.base import ChatRequest, Extension, Readout
from agentttc.engines.local.engine import LocalEngine
from agentttc.engines.local.loading import pick_device
from agentttc.engines.local.model import Model
from agentttc.engines.local.settings import LocalSettings
from agentttc.engines.local.template import render

CANDIDATES = 32
SAMPLING = {"temperature": 0.7, "top_p": 0.95, "top_k": 0}

FanOut = Callable[[ChatRequest], int]  # Returns how many tokens it decoded.


def make_request(model: str, prompt_tokens: int, new_tokens: int) -> ChatRequest:
    tokenizer = AutoTokenizer.from_pretrained(model)
    frame = len(render(tokenizer, {"messages": [{"role": "user", "content": ""}]}))
    text = " ".join((ROOT / "LICENSE").read_text().split() * (1 + prompt_tokens // 1000))
    text = tokenizer.decode(tokenizer.encode(text, verbose=False)[: prompt_tokens - frame])
    messages = [{"role": "user", "content": text}]
    return {"messages": messages, "max_tokens": new_tokens, "ignore_eos": True} | SAMPLING


def load_module(options: Namespace) -> Any:
    device = pick_device(options.device)
    dtype = torch.float32 if device.type == "cpu" else torch.bfloat16
    if not options.random_weights:
        return AutoModelForCausalLM.from_pretrained(options.model, dtype=dtype).to(device)
    with device:
        config = AutoConfig.from_pretrained(options.model)
        return AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def local(module: Any, tokenizer: Any) -> FanOut:
    engine = LocalEngine("model", Model("model", module), tokenizer, LocalSettings())

    async def fan_out(request: ChatRequest) -> int:
        prefix = await engine.open(request)

        async def decode(candidate: int) -> int:
            stream = prefix.decode(Extension(candidate, (), candidate, Readout()))
            return sum([len(tokens) async for tokens in stream])

        return sum(await asyncio.gather(*map(decode, range(CANDIDATES))))

    return lambda request: asyncio.run(fan_out(request))


def generate(module: Any, tokenizer: Any) -> FanOut:
    def fan_out(request: ChatRequest) -> int:
        prompt = torch.tensor([render(tokenizer, request)], device=module.device)
        output = module.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            do_sample=True,
            num_return_sequences=CANDIDATES,
            min_new_tokens=request["max_tokens"],
            max_new_tokens=request["max_tokens"],
            **SAMPLING,
        )
        return output[:, prompt.shape[1] :].cpu().numel()

    return fan_out


def measure(
    side: Callable[[Any, Any], FanOut], options: Namespace, request: ChatRequest
) -> tuple[float, int, float]:
    disable_progress_bar()
    module = load_module(options)
    fan_out = side(module, AutoTokenizer.from_pretrained(options.model))
    on_cuda = module.device.type == "cuda"
    if on_cuda:  # It loads each kernel at first use.
        fan_out(request | {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 4})
    start = time.perf_counter()
    decoded = fan_out(request)
    seconds = time.perf_counter() - start
    if on_cuda:
        return seconds, decoded, torch.cuda.max_memory_allocated(module.device) / 1e9
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, decoded, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu", help="float32 on the CPU, bfloat16 elsewhere")
    parser.add_argument("--random-weights", action="store_true", help="fetch no weights")
    parser.add_argument("--prompt-tokens", type=int)
    options = parser.parse_args()
    prompt_tokens, new_tokens = (1000, 32) if options.quick else (2000, 128)
    prompt_tokens = options.prompt_tokens or prompt_tokens
    request = make_request(options.model, prompt_tokens, new_tokens)

    results = {}
    for side in (local, generate):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            try:
                results[side.__name__] = process.submit(measure, side, options, request).result()
            except torch.OutOfMemoryError:
                print(f"{side.__name__} ran out of memory.", file=sys.stderr)

    print_table(
        f"{CANDIDATES} candidates of {new_tokens} tokens from a {prompt_tokens}-token prompt",
        ["", "seconds", "tokens decoded", "peak memory, GB"],
        [(name, *result) for name, result in results.items()],
    )
    figures: dict[str, object] = {"prompt_tokens": prompt_tokens, "new_tokens": new_tokens}
    for name, (seconds, _, peak) in results.items():
        figures |= {f"{name}_seconds": round(seconds, 1), f"{name}_peak_gb": round(peak, 2)}
    if len(results) == 2:
        figures["speedup"] = round(results["generate"][0] / results["local"][0], 2)
        figures["memory_ratio"] = round(results["local"][2] / results["generate"][2], 3)
    print_figures(figures)


if __name__ == "__main__":
    main()
