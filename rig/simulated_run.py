"""Run folders with made-up outcomes, for testing and timing reports."""

import random
from datetime import UTC, datetime

from agentttc.harness.store.folder import PATCH_FILE, PLAN_FILE
from agentttc.harness.store.records import (
    Activity,
    ArmPlan,
    Block,
    EpisodeRecord,
    EpisodeSeconds,
    PatchVerdict,
    RunPlan,
    ServerRecord,
)


def simulate_run(path, arms, tasks, repeats=1, gpus=4, patch=None, **activity):
    """`arms` maps a name to `resolves(task number, repeat)`. The first one never fans out.

    `patch(task number, repeat)` gives the first one's patches.
    """
    names, draw = [f"simulated__task-{number}" for number in range(tasks)], random.Random(0)
    plan = RunPlan(dataset="simulated", settings={"model": {"model_name": "simulated"}})
    server = ServerRecord(url="http://127.0.0.1/v1", version="1", model="simulated", window=8192)
    for index, (arm, resolves) in enumerate(arms.items()):
        plan.arms[arm] = ArmPlan(
            ttc={"n": 32 if index else 1}, repeats=dict.fromkeys(names, repeats)
        )
        seconds = EpisodeSeconds(
            whole=150 if index else 100, model=70, fan_out=50 * bool(index), tools=25
        )
        for repeat in range(repeats):
            block = Block(
                number=index * repeats + repeat + 1,
                arm=arm,
                repeat=repeat,
                started=datetime.now(UTC),
                seconds=seconds.whole * tasks / 10,
                workers=10,
                gpus=gpus,
                cache_salt=arm,
                servers=[server],
            )
            _write(path / f"blocks/{block.number:05}.json", block)
            for number, name in enumerate(names):
                episode = EpisodeRecord(
                    task=name,
                    repeat=repeat,
                    block=block.number,
                    exit_status="Submitted",
                    seconds=seconds,
                    activity=_activity(draw, 5 if index else 0, activity if index else {}),
                    verdict=PatchVerdict(
                        status="resolved" if resolves(number, repeat) else "unresolved"
                    ),
                )
                folder = path / f"arms/{arm}/{repeat}/{name}"
                _write(folder / "episode.json", episode)
                if patch and not index:
                    (folder / PATCH_FILE).write_text(patch(number, repeat))
    _write(path / PLAN_FILE, plan)
    return path


def _activity(draw, fan_outs, changes):
    lengths = [draw.randint(60, 600) for _ in range(fan_outs)]
    return Activity(
        steps=40,
        prompt_tokens=400_000,
        decoded_tokens=8000 + 31 * sum(lengths),
        fan_outs=fan_outs,
        candidates=32 * fan_outs,
        candidates_scored=31 * fan_outs,
        drafts_replaced=fan_outs,
        scopes={"reasoning": fan_outs} if fan_outs else {},
        scored_lengths=lengths,
        window_lengths=[length // 5 for length in lengths],
    ).model_copy(update=changes)


def _write(path, record):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(record.model_dump_json(indent=1))
