"""The part of GNU sed that agents use. A script that needs more is not guessed at."""

from agentttc.evidence.foresight.sed.editor import run_sed

__all__ = ["run_sed"]
