"""What it costs a GPU that each of 32 siblings reads the shared prompt's KV cache for itself.

Times the full-attention layers of one decode step, on random keys and values. It calls vLLM's own
FlashAttention 3 as vLLM does: on blocks of 16 tokens, inside a CUDA graph. Needs vLLM, and a Hopper
GPU such as the H100.
"""

import sys
from importlib.util import find_spec
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import torch
from common import argument_parser, print_figures, print_table

SIBLINGS, BLOCK = 32, 16
PROMPTS = (17_000, 63_000)
OWN_TOKENS = 256  # Each sibling's reply so far.
MAX_SPLITS = 32  # vLLM's, inside a graph.


class Shape(NamedTuple):
    layers: int
    heads: int
    kv_heads: int
    head_size: int


MODELS = {"gpt-oss-120b": Shape(18, 64, 8, 64), "Qwen3-Next": Shape(12, 16, 2, 256)}


def attention(query, cache, table, causal=True):
    """A call that attends from each row of `table`, with an equal share of `query`."""
    from vllm.vllm_flash_attn import flash_attn_varlen_func, get_scheduler_metadata

    rows, length = len(table), table.shape[1] * BLOCK
    width, (_, kv_heads, size) = len(query) // rows, cache.shape[2:]
    table, lengths = table.int().contiguous(), torch.full((rows,), length, dtype=torch.int32)
    starts = torch.arange(rows + 1, dtype=torch.int32) * width
    both = {"cu_seqlens_q": starts, "causal": causal, "num_splits": MAX_SPLITS}
    sizes = rows, width, length, query.shape[1], kv_heads, size
    plan = get_scheduler_metadata(*sizes, lengths, cache.dtype, page_size=BLOCK, **both)
    return lambda: flash_attn_varlen_func(
        query,
        *cache,
        max_seqlen_q=width,
        max_seqlen_k=length,
        seqused_k=lengths,
        block_table=table,
        scheduler_metadata=plan,
        return_softmax_lse=True,
        fa_version=3,
        **both,
    )


def cascade(query, cache, prompt, own):
    """All queries meet the prompt at once, and the result is merged with each sibling's own."""
    parts = attention(query, cache, prompt[None], causal=False), attention(query, cache, own)

    def merged():
        (first, first_total), (second, second_total) = (part() for part in parts)
        return second.lerp(first, (first_total - second_total).sigmoid().T[..., None].bfloat16())

    return merged


def milliseconds(calls, repeats):
    for call in calls:
        call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in calls:
            call()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(repeats + 1)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return median(start.elapsed_time(end) for start, end in pairwise(events))


def measure(shape, prompt_tokens, repeats):
    blocks = torch.arange(SIBLINGS * ((prompt_tokens + OWN_TOKENS) // BLOCK)).view(SIBLINGS, -1)
    prompts, own = blocks.tensor_split([-OWN_TOKENS // BLOCK], 1)
    sizes = shape.kv_heads, shape.head_size
    cache = torch.randn(2, blocks.numel(), BLOCK, *sizes, dtype=torch.bfloat16)
    query = torch.randn(SIBLINGS, shape.heads, shape.head_size, dtype=torch.bfloat16)
    eight_bits = query.to(torch.float8_e4m3fn), cache.to(torch.float8_e4m3fn)

    def layer(prompt):
        table = torch.cat([prompt.expand(SIBLINGS, -1), own], 1)
        return {
            "one_reply": attention(query[:1], cache, table[:1]),
            "copies": attention(query, cache, blocks),
            "same_blocks": attention(query, cache, table),
            "same_blocks_fp8": attention(*eight_bits, table),
            "cascade": cascade(query, cache, prompt, own),
        }

    # Each layer has a prompt of its own, so that none finds the last one's in the L2 cache.
    layers = [layer(prompt) for prompt in prompts[: shape.layers]]
    found, expected = layers[0]["cascade"](), layers[0]["same_blocks"]()[0]
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0.02)
    return {case: milliseconds([each[case] for each in layers], repeats) for case in layers[0]}


def main():
    repeats = 10 if argument_parser(__doc__).parse_args().quick else 50
    hopper = torch.cuda.is_available() and torch.cuda.get_device_capability()[0] == 9
    if not (hopper and find_spec("vllm")):
        print("Skipped: this benchmark needs vLLM and a Hopper GPU.", file=sys.stderr)
        return print_figures({})
    with torch.device("cuda"):
        results = {(m, n): measure(MODELS[m], n, repeats) for m in MODELS for n in PROMPTS}
    title = f"Attention in a decode step, ms, on {torch.cuda.get_device_name()}"
    header = ["model", "prompt", *next(iter(results.values()))]
    print_table(title, header, [[*key, *times.values()] for key, times in results.items()])
    return print_figures(
        {
            f"{model}_{prompt}_{case}_ms": round(value, 2)
            for (model, prompt), times in results.items()
            for case, value in times.items()
        }
    )


if __name__ == "__main__":
    main()
