"""The vLLM plugin: runs probes inside the decode step, for the requests that ask for them.

vLLM calls `register` in each of its processes, through the `vllm.general_plugins` entry point.
It does so wherever agentttc is installed, so that changes nothing unless the server asks for it.
"""

import logging
import os
from functools import wraps
from pathlib import Path
from typing import Any

from agentttc.errors import SetupError

# Set to 1, it turns the plugin on.
PLUGIN_VARIABLE = "AGENTTTC_PLUGIN"
# Names the folder that holds trained probes. Setting it also turns the plugin on, and lets clients
# capture hidden states.
PROBES_VARIABLE = "AGENTTTC_PROBES"
# The plugin wraps private methods, so it runs only on the releases that it was tested with.
VLLM_RELEASES = ("0.36",)

logger = logging.getLogger("vllm.agentttc")  # Under vLLM's, which has the handlers.


def is_asked_for() -> bool:
    switch = os.environ.get(PLUGIN_VARIABLE, "").strip().lower()
    return switch in ("1", "true", "yes", "on") if switch else bool(os.environ.get(PROBES_VARIABLE))


def register() -> None:
    if not is_asked_for():
        return None
    import vllm

    if objection := objection_to_version(vllm.__version__):
        return refuse(objection)
    from vllm.v1.worker.worker_base import WorkerWrapperBase

    initialize = WorkerWrapperBase.initialize_from_config

    @wraps(initialize)
    def initialize_and_attach(self: Any, *args: Any, **kwargs: Any) -> None:
        initialize(self, *args, **kwargs)  # The model is loaded by now.
        runner = self.worker.model_runner
        if objection := objection_to_runner(runner):
            return refuse(objection)
        from agentttc.plugin.hooks import Hooks

        folder = probes_folder()
        Hooks(runner, folder).attach()
        return logger.info("agentttc's plugin is on; trained probes: %s", folder or "none")

    WorkerWrapperBase.initialize_from_config = initialize_and_attach
    return None


def objection_to_version(version: str) -> str | None:
    if ".".join(version.split(".")[:2]) in VLLM_RELEASES:
        return None
    return f"on vLLM {version}; run `pip install 'vllm=={VLLM_RELEASES[-1]}.*'`"


def objection_to_runner(runner: Any) -> str | None:
    if runner.parallel_config.pipeline_parallel_size > 1:
        return "with pipeline parallelism; use --tensor-parallel-size in its place"
    if getattr(runner, "batch_sharder", None):
        return "with batch-sharded sampling; pass --no-enable-batch-sharded-sampling"
    if runner.sampler is None or getattr(runner.model_config, "is_diffusion", False):
        return "on a model that does not decode token by token; serve another"
    return None


def refuse(objection: str) -> None:
    """A server that was given probes must not start without them. Any other may."""
    message = f"agentttc's plugin does not run {objection}"
    if os.environ.get(PROBES_VARIABLE):
        raise SetupError(f"{message}, or unset {PROBES_VARIABLE}")
    logger.warning("%s. It stays off", message)


def probes_folder() -> Path | None:
    if not (name := os.environ.get(PROBES_VARIABLE)):
        return None
    if not (folder := Path(name).expanduser()).is_dir():
        raise SetupError(f"{PROBES_VARIABLE} must name a folder, and {name} is none; create it")
    return folder
