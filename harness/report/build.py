"""A report's figures, which are also its JSON."""

from dataclasses import dataclass
from pathlib import Path

from agentttc.errors import InputError
from agentttc.harness.report.arms import load_arms
from agentttc.harness.report.summary import ArmComparison, ArmSummary, compare, summarize_arm
from agentttc.harness.report.warnings import about_an_arm, about_the_run


@dataclass(frozen=True)
class Report:
    datasets: list[str]
    models: list[str]
    arms: list[ArmSummary]
    comparisons: list[ArmComparison]
    warnings: list[str]
    format: int = 1


def build_report(paths: list[Path], baseline: str = "", gpus: float | None = None) -> Report:
    """`baseline` defaults to the arm of that name, or else the first."""
    arms = {arm.name: arm for arm in load_arms(paths)}
    if baseline and baseline not in arms:
        raise InputError(f"--baseline {baseline} is not one of the arms: {', '.join(arms)}.")
    reference = arms.pop(baseline or ("baseline" if "baseline" in arms else next(iter(arms))))
    ordered = [reference, *arms.values()]
    summaries = [summarize_arm(arm, gpus) for arm in ordered]
    warnings = list(about_the_run(ordered))
    for arm, summary in zip(ordered, summaries, strict=True):
        warnings += [f"{arm.name}: {warning}" for warning in about_an_arm(arm, summary)]
    models = (arm.settings.get("model", {}).get("model_name") for arm in ordered)
    return Report(
        datasets=sorted({arm.dataset for arm in ordered if arm.dataset}),
        models=sorted(set(filter(None, models))),
        arms=summaries,
        comparisons=[c for arm in arms.values() if (c := compare(arm, reference, len(arms)))],
        warnings=warnings,
    )
