"""An OpenAI-compatible server over the step flow. docs/reference/proxy.md describes it."""
