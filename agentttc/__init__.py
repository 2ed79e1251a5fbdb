"""Test-time compute for coding agents."""
