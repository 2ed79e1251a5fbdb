"""`baseline` against `default` on HumanEvalFix: the real harness, real vLLM, and nothing scripted.

Needs Docker and ../shared/data. The tasks are the shortest that have public examples and no
recorded pool, so no selector was tuned on them. Name the same --out again to resume or extend.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import yaml
from common import ROOT, SHARED_DATA, argument_parser, print_figures, print_table

from agentttc import read_log
from agentttc.harness.files import read_json_values
from agentttc.harness.report import build_report
from agentttc.harness.store.folder import LOG_FILE
from agentttc.harness.tasks import load_tasks
from rig import vllm
from rig.harness import BUILDER, IRRELEVANT, write_lines, write_patches

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
AGENT = ROOT / "benchmarks" / "live.yaml"
SERVER_FLAGS = ["--block-size=32", "--max-model-len=2048"]
WORKERS = 5
# The default limits suit a GPU. Here they would cut pools short, or overflow the KV cache.
DEFAULT = {
    "limits": {"stall": 600, "deadline": 3600, "in_flight": 48},
    "evidence": {"timeout": 10},  # As for the agent's own commands.
}


def chosen_records(count: int) -> list[dict]:
    pooled = {pool["task_id"] for pool in read_json_values(SHARED_DATA / "pools.jsonl")}
    records = read_json_values(SHARED_DATA / "humanevalfix.jsonl")
    fresh = [r for r in records if r["task_id"] not in pooled and r["example_test"].strip()]
    fresh.sort(key=lambda r: len(r["declaration"] + r["buggy_solution"] + r["docstring"]))
    return fresh[:count]


def python(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{' '.join(command)} failed.")
    return done.stdout


def build_tasks(records: list[dict], folder: Path) -> Path:
    dataset = folder / "humanevalfix.jsonl"
    python(BUILDER, write_lines(folder / "records.jsonl", records), dataset)
    return dataset


def check_grading(dataset: Path, folder: Path) -> None:
    gold = {task.instance_id: task.patch for task in load_tasks(str(dataset))}
    cases = [("gold", gold, set(gold)), ("irrelevant", dict.fromkeys(gold, IRRELEVANT), set())]
    for name, patches, expected in cases:
        given = write_patches(folder / f"{name}.jsonl", patches)
        where = ["--dataset", dataset, "--predictions", given, "--out", folder / name]
        resolved = json.loads(python("-m", "agentttc", "grade", *where, "--json"))["resolved_ids"]
        if wrong := expected ^ set(resolved):
            sys.exit(f"The {name} patch has the wrong verdict on {', '.join(sorted(wrong))}.")


def run_arms(dataset: Path, model: str, out: Path) -> None:
    default = dataset.with_name("default.yaml")
    default.write_text(yaml.safe_dump(DEFAULT))
    with vllm.serve(SERVER_FLAGS, model, plugin=False, KV_GB="5") as server:
        where = ["--dataset", dataset, "--out", out, "--model", model, "--base-url", server.url]
        how = ["--arms", f"baseline,{default}", "--text", "--config", AGENT, "--workers", WORKERS]
        print(python("-m", "agentttc", "run", *where, *how, "--block-size", 2 * WORKERS))


def evidence_figures(out: Path) -> dict[str, float]:
    """Sums over the fan-outs of `default`."""
    sums = Counter[str]()
    for log in sorted(out.glob(f"arms/default/*/*/{LOG_FILE}")):
        for record in read_log(log):
            if record.outcome not in ("selected", "fallback"):
                continue
            for gathering in record.pool.evidence:
                sums[f"{gathering.kind}_ran"] += gathering.available and not gathering.idle
                sums[f"{gathering.kind}_seconds"] += gathering.seconds
            found = [c.evidence for c in record.pool.candidates if c.evidence]
            sums["finalists"] += len(found)
            sums["finalists_rejected_by_dry_run"] += sum(bool(f.objection) for f in found)
            sums["fan_outs_with_a_check_to_rerun"] += any(g.checks for g in record.pool.evidence)
            sums["fan_outs_where_an_edit_passed_it"] += any(any(f.checks or ()) for f in found)
    return dict(sums)


def summarize(out: Path) -> dict[str, object]:
    report = build_report([out])
    (comparison,) = report.comparisons
    figures: dict[str, object] = {"model": report.models[0], "tasks": comparison.tasks}
    for arm in report.arms:
        own = {
            "resolved": arm.counts["resolved"],
            "resolve_rate": arm.resolve_rate.value,
            "resolve_interval": [arm.resolve_rate.low, arm.resolve_rate.high],
            "wall_clock_seconds": arm.wall_clock_seconds,
        }
        counted = ("steps", "prompt_tokens", "decoded_tokens", "fan_outs", "cut_short")
        own |= {name: arm.activity[name] for name in counted}
        figures |= {f"{arm.name}_{name}": value for name, value in own.items()}
    return figures | {
        "difference": comparison.difference.value,
        "difference_interval": [comparison.difference.low, comparison.difference.high],
        "p_value": comparison.p_value,
        "finding": comparison.finding,
        "gained": len(comparison.gained),
        "lost": len(comparison.lost),
        "wall_clock_ratio": comparison.wall_clock_ratio,
    }


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--model", default=MODEL, help="one of the SmolLM2 Instruct models")
    parser.add_argument("--tasks", type=int, default=20)
    parser.add_argument("--out", type=Path, help="the run's folder; default: a temporary one")
    args = parser.parse_args()
    if args.tasks < 1:
        parser.error("--tasks must be at least 1")
    model, count = (vllm.MODEL, 2) if args.quick else (args.model, args.tasks)
    out = (args.out or Path(tempfile.mkdtemp(prefix="agentttc-live-"))).absolute()
    print(f"The run's folder is {out}", file=sys.stderr)

    dataset = build_tasks(chosen_records(count), out / "inputs")
    check_grading(dataset, out / "inputs")
    vllm.install()
    run_arms(dataset, model, out)

    evidence = evidence_figures(out)
    print_table("Evidence in the fan-outs of `default`", ["figure", "sum"], evidence.items())
    print_figures(summarize(out) | evidence)


if __name__ == "__main__":
    main()
