import random
from functools import partial
from itertools import accumulate
from types import SimpleNamespace

from typer.testing import CliRunner

from agentttc import TTCError
from agentttc.cli import build_app
from agentttc.engines.base import Capabilities
from rig import replayed
from rig.replayed import ReplayedEngine, Trace

replay = partial(replayed.replay, preset="consilience")


def traces(seed, n=8):
    """The draft is an edit. Some of the others are reads, or have no action."""
    rng = random.Random(seed)
    edits = [f"sed -i s/a/{i}/ app.py" for i in range(3)]
    return [
        Trace.of(
            [round(rng.uniform(2, 12), 3) for _ in range(rng.randint(10 if index else 25, 90))],
            rng.choice([*edits, "cat app.py", None] if index else edits),
        )
        for index in range(n)
    ]


def save(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(record.model_dump_json() + "\n" for record in records))
    return path


def address_of(record, candidate=None):
    return f"#/step/{record.id}" + ("" if candidate is None else f"/{candidate}")


def agentttc(*arguments):
    arguments = list(map(str, arguments))
    done = CliRunner().invoke(build_app(arguments), arguments)
    if not isinstance(done.exception, TTCError | None):
        raise done.exception
    return SimpleNamespace(stdout=done.stdout, error=str(done.exception or ""))


class _Forking(ReplayedEngine):
    """Reports its curves as step scores. A fork goes on as its parent would have."""

    def __init__(self, pool):
        super().__init__(pool)
        self.capabilities = Capabilities(resume=True, signals=frozenset({"step_score"}))

    def decode(self, extension):
        if extension.candidate == len(self.traces):
            self.traces.append(self.traces[extension.parent])
        return super().decode(extension)


class _Scored(Trace):
    def run(self, start, end, signals=True):
        tokens = super().run(start, end, signals)
        tokens.signals = {"step_score": tokens.signals["confidence"]} if signals else {}
        return tokens


def gambit_step(folder, n=8):
    from rig.made_up import random_probe

    rng = random.Random(0)
    walks = (accumulate(rng.gauss(0, 0.01) for _ in range(rng.randint(300, 500))) for _ in range(n))
    pool = [_Scored.of([0.5 + value for value in walk]) for walk in walks]
    for trace in pool:
        trace.confidence = [min(max(value, 0), 1) for value in trace.confidence]
    strategy = {"name": "gambit", "scorer": random_probe(folder, "mlp").path}
    return replay(_Forking(pool), strategy=strategy, early_start=False).record
