"""How often the default picks a correct edit on real SWE-bench tasks, and what each term adds.

A row is a real agent's history up to its first edit, and real patches as the candidates. The
history is run again in Docker, and the step goes through the product's own flow. Checks that
other agents wrote stand in for the model's. --quick reuses the steps that were cached for this
very code.
"""

import hashlib
import json
import lzma
import os
import sys
import tempfile
from pathlib import Path
from statistics import fmean, median

import numpy as np
from common import ROOT, SHARED_DATA, argument_parser, print_figures, print_table
from parts.gaps import correct_at_top, gap_closed, gap_text
from parts.orders import correct_over_orders
from parts.real_tasks import episode_at_first_edit, step_on, tree_of

from agentttc import StepRecord
from agentttc.evidence.remembering import RememberingSandbox
from agentttc.statistics import paired_difference

CACHE = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache") / "agentttc" / "real_steps"
KINDS = {
    "the vote": ["vote"],
    "the agent's checks": ["mended", "broken", "agreement"],
    "the nearest tests": ["tests_mended", "tests_broken"],
    "written checks": ["written_mended", "written_agreement"],
}


def read_rows(path):
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8-sig") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def records_of(rows, bundles, presets, reuse):
    """Each row's step under each preset. The first is timed, and the others reuse its trials."""
    sources = sorted((ROOT / "agentttc").rglob("*.py"))
    code = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    (cache := CACHE / code).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for row in rows:
            name = hashlib.sha256(json.dumps([row, presets]).encode()).hexdigest()[:16]
            if not (reuse and (cache / name).exists()):
                tree = tree_of(row, Path(folder), bundles)
                with episode_at_first_edit(row, tree) as (environment, ran):
                    sandbox = RememberingSandbox(environment.sandbox)
                    steps = [step_on(row, sandbox, ran, preset=preset) for preset in presets]
                (cache / name).write_text("\n".join(step.model_dump_json() for step in steps))
            steps = list(
                map(StepRecord.model_validate_json, (cache / name).read_text().split("\n"))
            )
            print(f"{row['instance_id']}: {steps[0].seconds.evidence:.1f} s", file=sys.stderr)
            yield steps


def scores(record, count, keep):
    """Each candidate's sum over the terms that `keep` accepts. A step with no choice has one."""
    found = [c.evidence for c in record.pool.candidates] if record.pool else []
    if not any(each and each.total is not None for each in found):
        return [0 if index == winner_of(record) else None for index in range(count)]
    return [
        round(sum(value for term, value in each.terms.items() if keep(term)), 4)
        if each and each.total is not None
        else None
        for each in found
    ] + [None] * (count - len(found))


def winner_of(record):
    return (record.pool and record.pool.winner) or 0


def report(rows, records, with_no_stop):
    labels = [[candidate["correct"] for candidate in row["candidates"]] for row in rows]
    draft, perfect = np.array(list(map(fmean, labels))), np.array(list(map(any, labels)), float)

    def correct(keep, records=records):
        pairs = zip(records, labels, strict=True)
        return np.array([correct_at_top(scores(r, len(right), keep), right) for r, right in pairs])

    def points(differences):
        estimate = paired_difference(differences)
        return (
            f"{100 * estimate.value:+.1f} ({100 * estimate.low:.1f} to {100 * estimate.high:.1f})"
        )

    default, vote = correct(lambda term: True), correct(lambda term: term == "vote", with_no_stop)
    best = correct(lambda term: True, with_no_stop)
    picks = {"the draft": draft, "the vote alone": vote, "the default": default, "best": best}
    in_other_orders = np.array(list(map(correct_over_orders, with_no_stop, labels)))
    picks["the default, simulated in other orders"] = in_other_orders
    table = [
        [k, v.mean(), points(v - draft), gap_text(v, draft, perfect)] for k, v in picks.items()
    ]
    print_table(f"{len(rows)} steps", ["pick", "correct", "points gained", "gap closed"], table)

    found = [
        [c.evidence.terms for c in r.pool.candidates if c.evidence] for r in with_no_stop if r.pool
    ]
    terms = dict.fromkeys(term for pool in found for each in pool for term in each)
    table, parts = [], {}
    for name, group in ({term: [term] for term in terms} | KINDS).items():
        without = correct(lambda term, group=group: term not in group, with_no_stop)
        alone = correct(lambda term, group=group: term in group, with_no_stop)
        apart = sum(len({tuple(map(e.get, group)) for e in pool if e}) > 1 for pool in found)
        parts[name] = round(float((best - without).sum() / ((perfect - draft).sum() or 1)), 3)
        table.append([name, apart, gap_text(alone, draft, perfect), points(best - without)])
    header = ["term", "steps that it separates", "gap closed alone", "points lost without it"]
    print_table("Each term's part, with no early stop", header, table)

    closed, low, high = (round(each, 3) for each in gap_closed(default, draft, perfect))
    return {
        "gap_closed": closed,
        "interval": [low, high],
        "simulated_gap_closed": round(gap_closed(in_other_orders, draft, perfect)[0], 3),
        "best_gap_closed": round(gap_closed(best, draft, perfect)[0], 3),
        "share_of_bests_gain": round((default - draft).sum() / ((best - draft).sum() or 1), 3),
        "candidate_share": round(
            sum(len(r.pool.candidates) if r.pool else 1 for r in records) / sum(map(len, labels)), 3
        ),
        "vote_gap_closed": round(gap_closed(vote, draft, perfect)[0], 3),
        "bests_points_over_vote": points(best - vote),
        "parts": {term: parts[term] for term in terms},
    }


def main():
    parser = argument_parser(__doc__)
    steps = SHARED_DATA / "real_steps" / "steps.jsonl.xz"
    parser.add_argument("--steps", type=Path, default=steps, help="JSON Lines; labels are optional")
    parser.add_argument("--picks", type=Path, help="write {instance_id, winner} a line here")
    arguments = parser.parse_args()
    if not arguments.steps.exists():
        sys.exit(f"{arguments.steps} does not exist; give --steps")
    rows = read_rows(arguments.steps)
    beside = arguments.steps.parent
    bundles = beside if any(beside.glob("*.bundle")) else steps.parent
    labelled = all("correct" in each for row in rows for each in row["candidates"])
    presets = ["default", "best"] if labelled else ["default"]
    records, *others = zip(*records_of(rows, bundles, presets, arguments.quick), strict=True)
    if arguments.picks:
        pairs = zip(rows, records, strict=True)
        picks = ({"instance_id": row["instance_id"], "winner": winner_of(r)} for row, r in pairs)
        arguments.picks.write_text("".join(json.dumps(pick) + "\n" for pick in picks))
    seconds = round(median(record.seconds.evidence for record in records), 2)
    figures = report(rows, records, *others) if labelled else {}
    print_figures(figures | {"steps": len(rows), "median_evidence_seconds": seconds})


if __name__ == "__main__":
    main()
