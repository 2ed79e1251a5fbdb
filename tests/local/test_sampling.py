"""Our sampler against transformers' own logits processors."""

import pytest
import torch
import transformers

from agentttc.engines.local.sampling import Sampling, chance
from tests.local.tiny import DEVICES

VOCABULARY = 700


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("spread", [0.3, 4])
@pytest.mark.parametrize(
    "options",
    [{}, {"top_p": 0.9}, {"top_k": 7}, {"min_p": 0.2}, {"top_k": 200, "top_p": 0.5, "min_p": 0.01}],
)
def test_draws_from_the_same_distribution(options, spread, device):
    logits = torch.randn(1, VOCABULARY, generator=torch.Generator().manual_seed(0)) * spread
    warpers = [
        transformers.TemperatureLogitsWarper(0.7),
        transformers.MinPLogitsWarper(options.get("min_p", 0.0)),
        transformers.TopKLogitsWarper(options.get("top_k", VOCABULARY)),
        transformers.TopPLogitsWarper(options.get("top_p", 1.0)),
    ]
    expected = transformers.LogitsProcessorList(warpers)(None, logits).softmax(-1)[0]

    draws = 4000  # Evenly spread chances give each token its share to within one draw.
    sampling = Sampling(max_tokens=1, temperature=0.7, **options)
    rows = logits.to(device).expand(draws, -1)
    ids = sampling.draw(rows, [(i + 1) / draws for i in range(draws)])
    shares = torch.tensor(ids).bincount(minlength=VOCABULARY) / draws
    assert shares[expected == 0].sum() == 0
    assert (shares - expected).abs().max() < 1.1 / draws


def test_chances_are_uniform_over_seeds_and_positions():
    chances = torch.tensor([chance(seed, at) for seed in range(64) for at in range(64)])
    assert len(chances.unique()) > 4090
    assert (chances.histc(4, 0, 1) / len(chances)).tolist() == pytest.approx([0.25] * 4, abs=0.03)


@pytest.mark.parametrize("device", DEVICES)
def test_bias_and_penalties(device):
    logits = torch.tensor([[4.0, -4.0, 4.0, 4.0]] * 2, device=device)
    penalties = {"repetition_penalty": 2, "presence_penalty": 0.5, "frequency_penalty": 0.25}
    Sampling(max_tokens=1, logit_bias={3: 1}, **penalties).adjust(logits, [0, 1], [[2, 2], []])
    assert logits.tolist() == [[2, -8, 1, 5], [2, -8, 4, 5]]


def test_the_model_fills_in_what_the_request_leaves_out():
    defaults = transformers.GenerationConfig(do_sample=True, temperature=0.6, top_p=0.8)
    sampling = Sampling.of({"top_p": 0.9, "temperature": None, "stop": "x"}, defaults, 50)
    assert sampling == Sampling(max_tokens=50, temperature=0.6, top_p=0.9, stop=["x"])
