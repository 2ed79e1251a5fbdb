"""Labelled pools, replayed through the step flow. No label gets there.

A pool with a `file` gets real dry runs. Any other, such as a pilot's, has its evidence recorded.
"""

import asyncio
import sys
from functools import cache
from statistics import fmean

from transformers import AutoTokenizer

from agentttc import Workspace
from agentttc.engines.base import CONFIDENCE
from agentttc.evidence.remembering import RememberingSandbox
from agentttc.evidence.settings import switches
from agentttc.rescore.engine import NotInLogError
from agentttc.rescore.outcome import outcome_on
from rig import vllm
from rig.replayed import Trace, replay

# Every HumanEvalFix check ends in well under a second, unless it never does.
TIMEOUT = 3
DRAFT = "the draft"


def set_up(pool, environment):
    """Put the bug in place, and run the check as the agent would have."""
    environment.container.write({"/testbed/solution.py": pool.file.encode()})
    command = f"python -B - <<'CHECK'\nfrom solution import *\n{pool.check}\nCHECK"
    result = environment.execute({"command": command}, timeout=TIMEOUT)
    return command, None if result["exception_info"] else result["returncode"], result["output"]


def drafts_of(pool):
    """Only an edit fans out, so each edit may be the draft in turn."""
    return pool.edits or [0]


def as_recorded(pool, selectors, drafts):
    """By selector, the accuracy and tokens, as means over so many drafts."""
    try:
        outcomes = {
            name: asyncio.run(outcome_on(pool, settings, orders=drafts))
            for name, settings in ({DRAFT: {"n": 1}} | selectors).items()
        }
    except NotInLogError as lack:
        sys.exit(f"the pool {pool.id} lacks {lack}; `agentttc rescore` leaves such pools out")
    return {name: (outcome.correct, outcome.tokens) for name, outcome in outcomes.items()}


def with_dry_runs(pool, selectors, drafts, environment):
    """As `as_recorded`.

    Each written check is answered with the draft, so it costs those tokens and is of no use.
    """
    ran, edits = set_up(pool, environment), drafts_of(pool)
    workspace = Workspace(RememberingSandbox(environment.sandbox), lambda: [ran])
    traces = [
        Trace(list(map(_piece, c.token_ids)), c.signals[CONFIDENCE], c.finish)
        for c in pool.pool.candidates
    ]
    picks = {DRAFT: [(first, len(traces[first].pieces)) for first in edits]}
    for name, settings in selectors.items():
        picks[name] = [_pick(pool, traces, first, settings, workspace) for first in edits[:drafts]]
    return {
        name: (fmean(pool.labels[index] for index, _ in each), fmean(tokens for _, tokens in each))
        for name, each in picks.items()
    }


def _pick(pool, traces, first, settings, workspace):
    evidence = {"timeout": TIMEOUT} | switches(settings.get("evidence", {}))
    record = replay(
        traces[first:] + traces[:first],
        request=pool.request | {"seed": first},
        workspace=workspace,
        **settings | {"evidence": evidence},
    ).record
    reports = record.pool.evidence if record.pool else []
    failed = (r.note for r in reports if not r.available and r.kind != "judge")
    if lacking := record.error or next(failed, None):
        sys.exit(f"a step fell back, so its pick means nothing: {lacking}")
    winner = (record.pool and record.pool.winner) or 0
    return (first + winner) % len(traces), record.tokens.decoded


@cache
def _tokenizer():
    return AutoTokenizer.from_pretrained(vllm.MODEL)


def _piece(token):
    return _tokenizer().decode([token])
