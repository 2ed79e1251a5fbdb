"""What evidence costs: dry runs on a large project, and whole steps on real vLLM."""

import random
import time
from statistics import fmean

from agentttc import Workspace
from agentttc.adapters.mini import TTCTextModel
from parts import workloads
from parts.arms import N, Plain, Recipe
from parts.pools import drafts_of
from rig.replayed import FORMAT, Trace, replay

LARGE_FILE = "django/db/models/sql/query.py"
EDITS = (
    "sed -i 's/self.low_mark = 0/self.low_mark = {i}/; $a LIMIT = {i}' " + LARGE_FILE,
    f"python - <<'E'\nfrom pathlib import Path\nfile = Path('{LARGE_FILE}')\n"
    "file.write_text(file.read_text().replace('return None', 'return {i}', 1))\nE",
)


def dry_run_seconds(environment):
    """For 32 distinct edits of one of Django's largest files, from the search's end to the pick."""
    traces = [Trace.of([5] * 20, EDITS[i % 2].format(i=i + 1)) for i in range(N)]
    settings = {"preset": "best", "evidence": ["static", "dry_run", "consensus"]}
    record = replay(traces, workspace=Workspace(environment.sandbox), **settings).record
    effects = [candidate.evidence.effect for candidate in record.pool.candidates]
    assert len({e.id for e in effects if e and e.observed}) == N, record.pool.evidence
    return record.seconds.evidence


def recorded_replies(pool):
    first, candidates = drafts_of(pool)[0], pool.pool.candidates
    texts = [each.message["content"] for each in candidates[first:] + candidates[:first]]
    return ["<think>{}</think>{}{}".format(*text.partition("```")) for text in texts]


def typical_replies():
    """Of the mean length of real edit steps, and each with an effect of its own."""
    edits = [shape for episode in workloads.real_episodes() for shape in episode if shape.edit]
    lengths = (fmean(getattr(s, part) for s in edits) for part in ("thought", "action", "lead"))
    return workloads.Shape(*lengths, effects=range(N)).replies(random.Random(0), N)


def added_seconds(server, replies, sandbox, ran):
    """What the published recipe and `best` each add to the draft's time, for the same replies."""
    command, exit_code, output = ran
    messages = [
        {"role": "user", "content": "Fix the bug. " + server.script(replies)},
        {"role": "assistant", "content": command},
        {"role": "user", "content": output},
    ]
    extras = [{}, {"actions": [{"command": command}]}, {"returncode": exit_code}]
    history = [message | {"extra": extra} for message, extra in zip(messages, extras, strict=True)]
    plain, recipe = Plain(server), Recipe(server)
    recipe.salt = plain.salt
    model = TTCTextModel(
        model_name=server.model,
        base_url=server.url,
        action_regex=FORMAT.pattern,
        ttc={
            "preset": "best",
            "log": None,
            "evidence": {"timeout": 3, "written": False},
            "limits": {"stall": 1e5},
        },
    )
    model.sandbox = sandbox
    draft, published = _seconds(plain.step, messages), _seconds(recipe.step, messages)
    ours, record = _seconds(model.query, history), model.last_record
    assert record.outcome == "selected" and all(g.available for g in record.pool.evidence)
    return published, ours - draft, record.seconds.evidence


def _seconds(step, messages):
    start = time.perf_counter()
    step(messages)
    return time.perf_counter() - start
