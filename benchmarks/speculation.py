"""How many tokens a decode step would yield on real edits, under vLLM's own speculators.

Their kernels run in Triton's interpreter on each recorded edit, after its real history. A guess
is accepted where it equals what the agent wrote. No model runs, so this measures no time.
"""

import json
import os
import sys
from types import SimpleNamespace

from common import SHARED_DATA, argument_parser, print_figures, print_table

from rig import vllm as rig

WINDOW, GUESSES = 32768, 8
METHODS = {
    "ngram": {"prompt_lookup_min": 2, "prompt_lookup_max": 5},
    # Without the memory of other requests, which can only add to it on a shared server.
    "suffix": {"suffix_decoding_max_tree_depth": 24, "suffix_decoding_max_cached_requests": 0},
}


def edits():
    """(history and thought, action) as text, for each step that is labelled an edit."""
    for line in (SHARED_DATA / "episodes.jsonl").open():
        episode = json.loads(line)
        history = episode["prompt"]
        for step in episode["steps"]:
            action = "\n".join(map(str, step["arguments"].values()))
            history += step["thought"] or ""
            if step["effect"] == "edit":
                yield history, action
            history += f"{action}\n{step['observation']}\n"


def decode_steps(method, context, action):
    import torch
    from vllm.v1.worker.gpu.spec_decode.ngram.speculator import NgramGPUSpeculator
    from vllm.v1.worker.gpu.spec_decode.suffix.speculator import SuffixSpeculator

    ids = [*context, *action][-WINDOW + GUESSES :]
    tokens = torch.zeros(1, WINDOW, dtype=torch.int32)
    length, one = torch.tensor([len(ids) - len(action)], dtype=torch.int32), torch.ones(1).int()
    spec = {"num_speculative_tokens": GUESSES, "enable_adaptive_verification": False}
    config = SimpleNamespace(
        speculative_config=SimpleNamespace(**spec, **METHODS[method]),
        scheduler_config=SimpleNamespace(max_num_seqs=1),
        model_config=SimpleNamespace(max_model_len=WINDOW),
    )
    states = SimpleNamespace(
        all_token_ids=SimpleNamespace(gpu=tokens), total_len=SimpleNamespace(gpu=length)
    )
    kind = NgramGPUSpeculator if method == "ngram" else SuffixSpeculator
    speculator = kind(config, torch.device("cpu"), states)
    speculator.block_l, speculator.n_blocks = WINDOW, 1  # The interpreter is slow for each block.
    batch = SimpleNamespace(num_reqs=1, idx_mapping=torch.zeros(1, dtype=torch.int64))
    steps = 0
    while (known := int(length)) < len(ids):
        tokens[0, :known] = torch.tensor(ids[:known])
        last = torch.tensor([ids[known - 1]])
        guess = speculator.propose(batch, *[None] * 4, one, one - 1, last, *[None] * 3)[0].tolist()
        misses = (i for i, token in enumerate(ids[known : known + GUESSES]) if token != guess[i])
        length += next(misses, GUESSES) + 1
        steps += 1
    return steps


def main():
    quick = argument_parser(__doc__).parse_args().quick
    if not os.environ.get("TRITON_INTERPRET"):
        rig.install()
        python, kernels = rig.HOME / "venv/bin/python", str(rig.HOME / "libvllm_cpu_min.so")
        flags = {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": "", "TESTCPU_KERNELS": kernels}
        os.execve(python, [python, *sys.argv], os.environ | flags)
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(rig.MODEL, model_max_length=10**9)
    sample = [list(map(tokenizer.encode, edit)) for edit in list(edits())[:: 8 if quick else 1]]
    tokens = sum(len(action) for _, action in sample)
    yields = {m: tokens / sum(decode_steps(m, *edit) for edit in sample) for m in METHODS}
    print_table(
        f"{len(sample)} edits, {tokens} tokens", ["method", "tokens a step"], yields.items()
    )
    print_figures({f"{method}_tokens_per_step": round(y, 2) for method, y in yields.items()})


if __name__ == "__main__":
    main()
