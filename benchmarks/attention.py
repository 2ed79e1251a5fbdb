"""What it costs a GPU that each of 32 siblings reads the shared prompt's KV cache for itself.

One layer of decode attention with gpt-oss-120b's shapes: on a copy of the prefix for each
sibling, which is an upper bound on vLLM's reads, and on one prefix for all. Needs CUDA.
"""

import sys

import torch
from common import argument_parser, print_figures, print_table
from torch.nn.functional import scaled_dot_product_attention as attention
from torch.utils.benchmark import Timer

SIBLINGS, KV_HEADS, QUERIES_PER_KV_HEAD, HEAD_SIZE = 32, 8, 8, 64


def milliseconds(copies, prompt):
    def random(length):
        return torch.randn(copies, KV_HEADS, length, HEAD_SIZE, device="cuda", dtype=torch.bfloat16)

    tensors = random(SIBLINGS // copies * QUERIES_PER_KV_HEAD), random(prompt), random(prompt)
    timer = Timer("attention(*tensors)", globals={"attention": attention, "tensors": tensors})
    return 1000 * timer.blocked_autorange().median


def main():
    argument_parser(__doc__).parse_args()
    if not torch.cuda.is_available():
        print("Skipped: this benchmark needs a CUDA GPU.", file=sys.stderr)
        return print_figures({})
    rows = [(n, milliseconds(SIBLINGS, n), milliseconds(1, n)) for n in (17_000, 63_000)]
    print_table(torch.cuda.get_device_name(), ["prompt", "apart, ms", "shared, ms"], rows)
    return print_figures({f"apart_over_shared_{n}": round(a / b, 1) for n, a, b in rows})


if __name__ == "__main__":
    main()
