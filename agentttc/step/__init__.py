"""The step flow. Start with selector.py, which reads from the request to the reply."""
