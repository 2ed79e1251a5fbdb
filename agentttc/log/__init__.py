"""The selection log: JSON Lines, one record a step. docs/reference/log.md describes the format."""
