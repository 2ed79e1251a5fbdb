"""An OpenAI-compatible server over the step flow. docs/proxy.md describes it."""
