"""The workloads, arms and replays of fanout.py."""
