"""The paths of vLLM's token API."""

RENDER = "chat/completions/render"
GENERATE = "/inference/v1/generate"
DERENDER = "chat/completions/derender"
