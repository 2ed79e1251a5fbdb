"""A report in words and table cells, for both the terminal and the page."""

from collections.abc import Callable, Iterator
from dataclasses import astuple
from typing import Any

from agentttc.harness.report.summary import ArmComparison, ArmSummary
from agentttc.statistics import Estimate

Cell = Callable[[ArmSummary], str | None]
Row = tuple[str, list[str]]

_FINDINGS = {
    "better": "This gain is more than noise",
    "worse": "This loss is more than noise",
    "noise": "This is within noise",
    "incomplete": "The run is incomplete, so draw no conclusion yet",
}


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def rate(estimate: Estimate) -> str:
    return f"{estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})"


def points(estimate: Estimate) -> str:
    value, low, high = (f"{100 * share:+.1f}" for share in astuple(estimate))
    return f"{value} points ({low} to {high})"


def tokens(estimate: Estimate | None) -> str | None:
    return "{:,.0f} ({:,.0f} to {:,.0f})".format(*astuple(estimate)) if estimate else None


def headline(comparison: ArmComparison) -> str:
    ratio = comparison.wall_clock_ratio
    cost = f", at {ratio:.2f}x the wall-clock" if ratio else ""
    return (
        f"{comparison.arm} against {comparison.baseline}: {points(comparison.difference)}{cost}. "
        f"{_FINDINGS[comparison.finding]}."
    )


def significance(comparison: ArmComparison) -> str:
    p_value = "p < 0.001" if comparison.p_value < 0.001 else f"p = {comparison.p_value:.3f}"
    detectable = comparison.detectable_difference
    power = "There are too few tasks to detect any difference."
    if detectable is not None:
        power = f"This run could detect a difference of {100 * detectable:.1f} points or more."
    timed = f" Episodes timed in both arms: {n:,}." if (n := comparison.episodes_timed) else ""
    return (
        f"Tasks in both arms: {comparison.tasks}; gained: {len(comparison.gained)}; "
        f"lost: {len(comparison.lost)}; {p_value}. {power}{timed}"
    )


def controls(comparison: ArmComparison) -> Iterator[str]:
    """How the arm compares with spending its tokens on more of the baseline's episodes."""
    if not (equal := comparison.equal_tokens):
        return
    spent = f"{comparison.arm} decoded {equal.token_ratio:.2f}x the tokens of {comparison.baseline}"
    if equal.repeats < equal.repeats_needed:
        spent += (
            f". To compare at equal tokens, {comparison.baseline} needs --repeats "
            f"{equal.repeats_needed}; it has {equal.repeats}"
        )
    yield f"{spent}."
    for name, control in (("pick", equal.pick), ("a perfect pick (pass@k)", equal.pass_at_k)):
        if control:
            yield (
                f"Against {name} over {equal.k:.3g} of its episodes, which resolves "
                f"{control.resolve_rate:.1%}: {points(control.difference)}. "
                f"{_FINDINGS[control.finding]}."
            )


def tables(arms: list[ArmSummary]) -> dict[str, list[Row]]:
    """Each section's rows, with a cell for each arm. Rows that no arm can fill are left out."""
    reasons = dict.fromkeys(reason for arm in arms for reason in arm.exit_reasons)
    kinds = dict.fromkeys(k for arm in arms if arm.activity for k in arm.activity["evidence"])
    most = {max(arm.pass_at_k) for arm in arms if arm.pass_at_k}
    sections = _SECTIONS | {
        "Any of k repeats resolved": {f"pass@{k}": _passes(k) for k in sorted({2, 4, 8, *most})},
        "Fan-outs where evidence ran": {kind: _ran(kind) for kind in kinds},
        "Exit reasons": {reason: _exits(reason) for reason in reasons},
    }
    filled = {
        title: [
            (label, [cell(arm) or "-" for arm in arms])
            for label, cell in rows.items()
            if any(map(cell, arms))
        ]
        for title, rows in sections.items()
    }
    return {title: rows for title, rows in filled.items() if rows}


def _count(name: str) -> Cell:
    return lambda arm: f"{arm.counts[name]:,}" if arm.counts[name] else None


def _passes(k: int) -> Cell:
    return lambda arm: f"{arm.pass_at_k[k]:.1%}" if k in arm.pass_at_k else None


def _exits(reason: str) -> Cell:
    return lambda arm: f"{arm.exit_reasons.get(reason, 0):,}"


def _mean_time(part: str) -> Cell:
    return lambda arm: duration(arm.episode_seconds[part]) if arm.episode_seconds else None


def _total(name: str) -> Cell:
    return lambda arm: f"{arm.activity[name]:,}" if arm.activity else None


def _recomputed(arm: ArmSummary) -> str | None:
    """Blank where nothing counted them, as in the runs of earlier releases."""
    if not (arm.activity and (count := arm.activity["recomputed_tokens"])):
        return None
    return f"{count:,} ({count / arm.activity['decoded_tokens']:.0%} of decoded)"


def _of_fan_outs(describe: Callable[[dict[str, Any]], str]) -> Cell:
    return lambda arm: describe(arm.activity) if arm.activity and arm.activity["fan_outs"] else None


def _share(name: str, whole: str = "fan_outs") -> Cell:
    return _of_fan_outs(lambda sums: f"{sums[name]:,} of {sums[whole]:,}" if sums[whole] else "")


def _ran(kind: str) -> Cell:
    def describe(sums: dict[str, Any]) -> str:
        of = sums["evidence"].get(kind)
        return f"{of['asked'] - of['unavailable'] - of['idle']:,} of {of['asked']:,}" if of else ""

    return _of_fan_outs(describe)


def _gpu_hours(arm: ArmSummary) -> str | None:
    if arm.gpu_hours is None:
        return None
    return f"{arm.gpu_hours:,.1f}" if arm.gpu_hours >= 1 else f"{arm.gpu_hours:.2g}"


_SECTIONS: dict[str, dict[str, Cell]] = {
    "Results": {
        "Resolve rate": lambda arm: f"{arm.resolve_rate.value:.1%}",
        "95% interval": lambda arm: f"{arm.resolve_rate.low:.1%} to {arm.resolve_rate.high:.1%}",
        "Resolved": lambda arm: f"{arm.counts['resolved']:,} of {arm.counts['total']:,}",
        "Tasks": lambda arm: f"{arm.tasks:,}",
        "Empty patches": _count("empty_patch"),
        "Did not apply": _count("patch_failed"),
        "Tests that timed out": _count("timeout"),
        "Our own failures": _count("error"),
        "Not graded": _count("ungraded"),
        "Not run": _count("missing"),
    },
    "Cost": {
        "Wall-clock": lambda arm: duration(s) if (s := arm.wall_clock_seconds) else None,
        "GPUs (--gpus)": lambda arm: None if arm.gpus is None else f"{arm.gpus:.4g}",
        "GPU-hours": _gpu_hours,
        "Mean episode": _mean_time("whole"),
        "of which model": _mean_time("model"),
        "of which fan-out": _mean_time("fan_out"),
        "of which tools": _mean_time("tools"),
        "Prompt tokens": _total("prompt_tokens"),
        "Tokens decoded": _total("decoded_tokens"),
        "Tokens recomputed": _recomputed,
    },
    "Selection": {
        "Steps": _total("steps"),
        "Unparsable drafts": _total("unparsable_drafts"),
        "Fan-outs": _total("fan_outs"),
        "Candidates scored": _share("candidates_scored", "candidates"),
        "Draft replaced": _share("drafts_replaced"),
        "Cut short": _share("cut_short"),
        "Fell back": _share("fallen_back"),
        "Scope": _of_fan_outs(lambda s: ", ".join(f"{k} {n:,}" for k, n in s["scopes"].items())),
        "Scored tokens (IQR)": lambda arm: tokens(arm.scored_length),
        "Window tokens (IQR)": lambda arm: tokens(arm.window_length),
    },
}
