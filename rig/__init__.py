"""Servers for tests and benchmarks: a real vLLM on the CPU, and scripted ones for faults."""
