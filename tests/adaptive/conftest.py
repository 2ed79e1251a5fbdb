import asyncio
import random
import shutil
import tempfile
from pathlib import Path

import pytest
import torch

from rig import vllm as vllm_rig
from rig.agreement import engine_at
from rig.replies import fenced
from tests.adaptive.live import MESSAGES
from tests.local.tiny import byte_tokenizer, tiny_module
from tests.needs import need


@pytest.fixture(scope="session")
def probes():
    """A folder in which the rig's servers find probes."""
    vllm_rig.PROBES.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=vllm_rig.PROBES))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def plugged(vllm):
    engine = asyncio.run(engine_at(vllm.url, vllm.model))
    need(
        engine.probes.has_plugin, "needs the plugin in the server at AGENTTTC_TEST_VLLM: restart it"
    )
    return vllm


@pytest.fixture(scope="session")
def editor(tmp_path_factory):
    """The folder of a tiny model that has learnt to babble for a while, and then to edit."""
    tokenizer, rng = byte_tokenizer(), random.Random(0)
    module = tiny_module(hidden_size=64, intermediate_size=128, head_dim=32, initializer_range=0.05)
    prompt = tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True, tokenize=False)

    def episode():
        thought = "".join(rng.choices("xyzw", k=rng.randint(50, 70)))
        action = fenced(f"sed -i s/A/{rng.choice('12')}/ app.py")
        return tokenizer.encode(f"{prompt}{thought}\n{action}" + "<end>" * (71 - len(thought)))

    optimiser = torch.optim.AdamW(module.parameters(), 4e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.05, 250)
    for _ in range(250):
        ids = torch.tensor([episode() for _ in range(4)])
        module(ids, labels=ids).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    folder = tmp_path_factory.mktemp("editor")
    module.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
