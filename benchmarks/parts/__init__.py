"""The parts of the larger benchmarks."""
