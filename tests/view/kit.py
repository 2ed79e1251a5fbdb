import random
from types import SimpleNamespace

from typer.testing import CliRunner

from agentttc import TTCError
from agentttc.cli import build_app
from tests.rig.replayed import Trace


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


def agentttc(*arguments):
    arguments = list(map(str, arguments))
    done = CliRunner().invoke(build_app(arguments), arguments)
    if not isinstance(done.exception, TTCError | None):
        raise done.exception
    return SimpleNamespace(stdout=done.stdout, error=str(done.exception or ""))
