"""Engines: `vllm`, `chat` and `local`."""
