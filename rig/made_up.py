"""Probes with random weights, and replies with chosen signals."""

import numpy as np
import torch

from agentttc.engines.base import Readout, Tokens
from agentttc.probes.card import Card, Steps
from agentttc.probes.files import save_probe
from agentttc.probes.grid import Grid
from agentttc.probes.modules import GridHead, StepMLP
from agentttc.probes.sequence import SeqScorer
from rig.simulation import Reply

GRID = Grid()


def random_probe(folder, kind, model="model", hidden_size=32, steps=None, **fields):
    """For a real model's hidden size it has the published widths, and otherwise tiny ones."""
    torch.manual_seed(0)
    real = hidden_size > 128
    modules = {
        "head": lambda: GridHead(hidden_size, GRID.cells),
        "mlp": lambda: StepMLP(hidden_size, [512 if real else 16]),
        "sequence": lambda: SeqScorer(hidden_size, *(() if real else (32, 32, 2))),
        "reserved": torch.nn.Module,
    }
    card = Card(kind=kind, model=model, steps=steps or Steps(every=4), **fields)
    return save_probe(folder / f"{kind}.safetensors", card, modules[kind]().state_dict())


def scored(values, signal="step_score", action_tokens=8, **fields):
    """A reply with one value for each token of its thought. Its action repeats the last."""
    values = [*values, *[values[-1]] * action_tokens]
    tokens = Tokens(list(range(len(values))), ["w"] * len(values), {signal: values})
    return Reply(tokens, len(values) - action_tokens, **fields)


def foreseen(values, **fields):
    """A reply whose head knows its length, and believes in `values`, one for each token."""
    joints = np.zeros((len(values), GRID.cells))
    remaining = np.arange(len(values))[::-1]
    for place, value in enumerate(values):
        # A value of None is an even chance of right and wrong.
        for belief in [0.0, 1.0] if value is None else [value] * 2:
            joints[place, GRID.cell(belief, remaining[place])] += 0.5
    reading = Readout.of(Card(kind="head", model="model")).read(joints)
    tokens = Tokens(list(range(len(values))), signals=reading.signals, joints=reading.joints)
    return Reply(tokens, len(values) // 2, **fields)
