"""SmolLM2-135M cut to its first layers, so that a CPU can time long replies in minutes."""

import json
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from rig.vllm import MODEL


def shallow_model(layers, folder):
    """Real weights, since dummy ones give every candidate the same score, and the draft the win."""
    # A client has no torch, whose objects would slow each garbage collection that we time.
    with ProcessPoolExecutor(1) as process:
        return process.submit(_write, layers, folder).result()


def _write(layers, folder):
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file, save_file

    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": layers}))
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    kept = {
        k: w for k, w in weights.items() if ".layers." not in k or int(k.split(".")[2]) < layers
    }
    save_file(kept, folder / "model.safetensors")
    return str(folder)
