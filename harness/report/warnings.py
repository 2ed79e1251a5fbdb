"""What a reader must know before trusting a report's figures."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from agentttc.harness.files import list_briefly
from agentttc.harness.report.arms import Arm
from agentttc.harness.report.summary import ArmSummary
from agentttc.harness.store.records import Block
from agentttc.log.totals import EvidenceTotals, evidence_warnings

_OFTEN = 0.2
_SOMETIMES = 0.05
_TINY_WINDOW = 10

_CONDITIONS: dict[str, Callable[[Block], list[object]]] = {
    "server's version": lambda block: [server.version for server in block.servers],
    "served model": lambda block: [server.model for server in block.servers],
    "context window": lambda block: [server.window for server in block.servers],
    "number of servers": lambda block: [len(block.servers)],
    "number of workers": lambda block: [block.workers],
}


def about_the_run(arms: list[Arm]) -> Iterator[str]:
    if any(arm.local_images for arm in arms):
        yield "These tasks ran in locally built images: a pipeline check, not a SWE-bench score."
    if any(arm.repeats.keys() != arms[0].repeats.keys() for arm in arms):
        yield "The arms were given different tasks. Each comparison uses those that both share."
    blocks = sorted((block for arm in arms for block in arm.blocks), key=lambda b: b.started)
    for condition, values_in in _CONDITIONS.items():
        first_seen: dict[object, Block] = {}
        for block in blocks:
            for value in values_in(block):
                first_seen.setdefault(value, block)
        if len(first_seen) > 1:
            history = ", then ".join(f"{v} (block {b.number})" for v, b in first_seen.items())
            yield f"The {condition} changed: {history}. Results from either side may not compare."
    images = defaultdict[str, set[str]](set)
    for episode in (episode for arm in arms for episode in arm.episodes if episode.image_id):
        images[episode.task].add(episode.image_id)
    if changed := sorted(task for task, ids in images.items() if len(ids) > 1):
        yield f"The image changed between episodes of {list_briefly(changed)}."


def about_an_arm(arm: Arm, summary: ArmSummary) -> Iterator[str]:
    counts, total = summary.counts, summary.counts["total"]
    if counts["missing"]:
        yield f"{counts['missing']} of {total} have no prediction yet, and count as unresolved."
    if counts["ungraded"]:
        yield f"{counts['ungraded']} of {total} are not graded yet. Run `agentttc grade`."
    if counts["error"]:
        reasons = Counter(
            episode.failure or episode.verdict.detail  # type: ignore[union-attr]
            for episode in arm.episodes
            if episode.failure or (episode.verdict and episode.verdict.status == "error")
        )
        yield (
            f"{counts['error']} of {total} failed through no fault of the model, and count as "
            f"unresolved. Run the same command to retry them. Most often: "
            f"{reasons.most_common(1)[0][0][:300]}"
        )
    if counts["empty_patch"] > _OFTEN * total:
        yield f"{counts['empty_patch']} of {total} patches are empty. See the exit reasons."
    for note, count in Counter(note for e in arm.episodes for note in e.notes).items():
        yield f"{note} ({count} of {total} episodes)"
    if summary.activity:
        yield from _about_selection(arm, summary, summary.activity)


def _about_selection(arm: Arm, summary: ArmSummary, activity: dict[str, Any]) -> Iterator[str]:
    steps, fan_outs = activity["steps"], activity["fan_outs"]
    if activity["unparsable_drafts"] > _OFTEN * steps:
        yield (
            f"{activity['unparsable_drafts']} of {steps} drafts did not parse. "
            "Check the server's tool parser with `agentttc doctor`, or use --text."
        )
    if not fan_outs and arm.settings.get("ttc", {}).get("n", 1) > 1:
        yield "No step fanned out, so selection played no part in this arm's results."
    if activity["cut_short"] > _OFTEN * fan_outs:
        yield (
            f"{activity['cut_short']} of {fan_outs} pools were cut short, so winners came from "
            "fewer candidates than n. Raise the arm's limits, or lower --workers."
        )
    if activity["fallen_back"] > _SOMETIMES * fan_outs:
        yield (
            f"{activity['fallen_back']} of {fan_outs} fan-outs fell back to the draft. "
            "The selection logs say why."
        )
    if activity["recomputed_tokens"] > _OFTEN * activity["decoded_tokens"]:
        yield (
            f"Siblings prefilled {activity['recomputed_tokens']:,} tokens again, against "
            f"{activity['decoded_tokens']:,} decoded. `agentttc doctor` says whether a flag "
            "would make the server keep them."
        )
    yield from evidence_warnings({k: EvidenceTotals(**e) for k, e in activity["evidence"].items()})
    # Beside evidence, so short a score does not count.
    window = None if activity["evidence"] else summary.window_length
    if window and window.value < _TINY_WINDOW:
        yield (
            f"The median scoring window was {window.value:g} tokens, too few to "
            "rank by. For a model that barely thinks, try the full-output preset."
        )
