"""Recorded pools, replayed through the step flow with real dry runs. No label gets there."""

import json
import sys
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

from transformers import AutoTokenizer

from agentttc import Workspace
from agentttc.evidence.settings import switches
from rig import vllm
from rig.replayed import Trace, replay

# Every HumanEvalFix check ends in well under a second, unless it never does.
TIMEOUT = 3


@dataclass
class Pool:
    messages: list
    file: str
    check: str
    texts: list
    traces: list
    # For marking a pick, once it has been made.
    correct: list

    def set_up(self, environment):
        """Put the bug in place, and run the check as the agent would have."""
        environment.container.write({"/testbed/solution.py": self.file.encode()})
        command = f"python -B - <<'CHECK'\nfrom solution import *\n{self.check}\nCHECK"
        result = environment.execute({"command": command}, timeout=TIMEOUT)
        return command, None if result["exception_info"] else result["returncode"], result["output"]

    def drafts(self, count):
        """Only an edit fans out, so each of the first few edits is the draft in turn."""
        edits = (i for i, t in enumerate(self.traces) if replay([t]).record.outcome == "draft")
        return list(islice(edits, count)) or [0]


def read_pools(path):
    tokenizer = AutoTokenizer.from_pretrained(vllm.MODEL)

    def pool(row):
        candidates = row["candidates"]
        traces = [
            Trace(
                [tokenizer.decode([t]) for t in c["token_ids"]], c["confidence"], c["finish_reason"]
            )
            for c in candidates
        ]
        texts, correct = ([c[key] for c in candidates] for key in ("text", "correct"))
        return Pool(row["messages"], row["file"], row["check"], texts, traces, correct)

    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
        return [pool(json.loads(line)) for line in lines if line.strip()]
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"cannot read pools from {path} ({error!r}); docs/results.md has the format")


def picks(pool, settings, drafts, sandbox, ran):
    """Accuracy and tokens, as means over the drafts.

    Each written check is answered with the draft, so it costs those tokens and is of no use.
    """
    correct, tokens = [], []
    evidence = {"timeout": TIMEOUT} | switches(settings.get("evidence", {}))
    for first in drafts:
        record = replay(
            pool.traces[first:] + pool.traces[:first],
            request={"messages": pool.messages, "seed": first},
            workspace=Workspace(sandbox, lambda: [ran]),
            **settings | {"evidence": evidence},
        ).record
        reports = record.pool.evidence if record.pool else []
        failed = (r.note for r in reports if not r.available and r.kind != "judge")
        if lacking := record.error or next(failed, None):
            sys.exit(f"a step fell back, so its pick means nothing: {lacking}")
        winner = (record.pool and record.pool.winner) or 0
        correct.append(pool.correct[(first + winner) % len(pool.traces)])
        tokens.append(record.tokens.decoded)
    return fmean(correct), fmean(tokens)
