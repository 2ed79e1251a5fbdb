"""Precision, recall and speed of the `edits` trigger, beside the paper's keywords."""

import hashlib
import json
import statistics
import sys
import time

from common import SHARED_DATA, argument_parser, print_figures, print_table

from agentttc.actions import Action
from agentttc.trigger import Edits, Keywords

SIZES = (10_000, 100_000, 1_000_000)
SHAPES = {
    "here-document": ("cat > pkg/core.py <<'EOF'\n", "    total = add(total, 1)\n", "EOF"),
    "python": (
        "python - <<'EOF'\np = 'pkg/core.py'\ns = open(p).read()\n",
        "s = s.replace('total = add(total, 1)', 'total += 1')\n",
        "open(p, 'w').write(s)\nEOF",
    ),
    "shell": ("", "sed -i 's/total = add(total, 1)/total += 1/' pkg/core.py && ", "true"),
}


def bash(command):
    return Action("bash", {"command": command})


def action_of(row):
    return Action(row["tool"], row["arguments"])


def is_held_out(row):
    """The third of the rows that the rules were not written from."""
    text = json.dumps([row["tool"], row["arguments"]], sort_keys=True)
    return hashlib.sha256(text.encode()).digest()[0] % 3 == 0


def milliseconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return (time.process_time() - start) * 1000


def accuracy(trigger, rows):
    fired = [row for row in rows if trigger.assess([action_of(row)]).critical]
    hits, critical = (sum(row["critical"] for row in part) for part in (fired, rows))
    return {"rows": len(rows), "precision": hits / len(fired), "recall": hits / critical}


def speed(make, rows):
    """A new trigger for every row, so that nothing comes from its cache."""
    times = [milliseconds(make().assess, [action_of(row)]) for row in rows]
    return {"median_ms": statistics.median(times), "p99_ms": statistics.quantiles(times, n=100)[98]}


def history_cost(rows):
    trigger, edit = Edits(), [bash("sed -i 1d pkg/core.py")]
    history = [action_of(row) for row in rows[:251]]
    return {
        "250 actions, first sight": milliseconds(trigger.assess, edit, history[:250]),
        "the next step": milliseconds(trigger.assess, edit, history),
        "each candidate": milliseconds(trigger.assess, [bash("sed -i 2d pkg/core.py")], history),
    }


def foresight(rows):
    """Streams each shell command in chunks of four characters, about a token."""
    trigger, shares, wrong, times = Edits(), [], 0, []
    for row in rows:
        if row["tool"] != "bash":
            continue
        command, share = row["arguments"]["command"], None
        for end in range(4, len(command), 4):
            start = time.process_time()
            foreseen = trigger.foresee([bash(command[:end])])
            times.append(time.process_time() - start)
            if foreseen:
                share = end / len(command)
                break
        if trigger.assess([bash(command)]).critical:
            shares.append(share)
        else:
            wrong += share is not None
    early = [share for share in shares if share is not None]
    return {
        "critical commands foreseen": len(early) / len(shares),
        "median share of such a command seen": statistics.median(early),
        "foreseen but not critical": wrong,
        "mean ms a chunk": statistics.mean(times) * 1000,
    }


def scaling():
    def cost(head, line, tail, size):
        action = bash(head + line * (size // len(line)) + tail)
        start = time.process_time()
        assert Edits().assess([action]).critical
        return (time.process_time() - start) * 1000

    return {name: [cost(*shape, size) for size in SIZES] for name, shape in SHAPES.items()}


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--errors", action="store_true", help="list the rows that edits gets wrong")
    options = parser.parse_args()
    if not (path := SHARED_DATA / "actions.jsonl").exists():
        sys.exit("skipped: needs ../shared/data/actions.jsonl")
    everything = [json.loads(line) for line in path.read_bytes().splitlines()]
    rows = [row for row in everything if not row["needs_context"]]
    studied = [row for row in rows if not is_held_out(row)]
    runs = {
        "edits": (Edits, rows),
        "edits, studied rows": (Edits, studied),
        "edits, held-out rows": (Edits, list(filter(is_held_out, rows))),
        "keywords": (Keywords, rows),
        "keywords, 40 lines": (lambda: Keywords(min_lines=40), rows),
    }
    scores = {name: accuracy(make(), on) | speed(make, on) for name, (make, on) in runs.items()}
    header = ["trigger", "rows", "precision", "recall", "median ms", "p99 ms"]
    print_table("Real actions", header, ([name, *row.values()] for name, row in scores.items()))
    sizes, history, streaming = scaling(), history_cost(everything), foresight(rows)
    header = ["command", *(f"{size // 1000} kB" for size in SIZES)]
    print_table("Milliseconds by size", header, ([name, *row] for name, row in sizes.items()))
    print_table("History", ["judging an edit with", "ms"], history.items())
    print_table("Streaming", ["figure", "value"], streaming.items())
    for row in rows if options.errors else ():
        if (verdict := Edits().assess([action_of(row)])).critical != row["critical"]:
            print(f"{row['id']} is labelled {row['critical']}: {verdict.reason}")
    print_figures(
        {"triggers": scores, "ms_by_size": sizes, "history_ms": history, "streaming": streaming}
    )


if __name__ == "__main__":
    main()
