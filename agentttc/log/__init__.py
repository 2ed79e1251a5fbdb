"""The selection log: JSON Lines, one record a step. docs/log.md describes the format."""
