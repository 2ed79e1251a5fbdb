"""SmolLM2-135M cut to its first layers, so that a CPU can time long replies in minutes."""

import json
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

from tests.rig.vllm import MODEL


def shallow_model(layers, folder):
    """Real weights, since dummy ones give every candidate the same score, and the draft the win."""
    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": layers}))
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    kept = {
        k: w for k, w in weights.items() if ".layers." not in k or int(k.split(".")[2]) < layers
    }
    save_file(kept, folder / "model.safetensors")
    return str(folder)
