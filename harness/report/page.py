"""The report as one HTML page, with no scripts and nothing to fetch."""

import logging
import math
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2

from agentttc.errors import TTCError
from agentttc.harness.files import write_atomically
from agentttc.harness.machines.progress import console
from agentttc.harness.report import wording
from agentttc.harness.report.build import Report
from agentttc.harness.report.episodes import save_episodes
from agentttc.view.page import link_to

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Axis:
    ticks: list[float]

    @classmethod
    def spanning(cls, values: list[float]) -> "Axis":
        """Round ticks that cover the values and zero."""
        low, high = min(0, *values), max(0, *values)
        rough = (high - low or 1) / 5
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(low / step)
        return cls([n * step for n in range(first, max(first + 1, math.ceil(high / step)) + 1)])

    def width(self, length: float) -> str:
        return f"{100 * length / (self.ticks[-1] - self.ticks[0]):.2f}%"

    def at(self, value: float) -> str:
        return self.width(value - self.ticks[0])


def save_page(report: Report, folders: list[Path], path: Path) -> None:
    """The episodes hold source code, so they go in a second page, and this one can be shared."""
    episodes = path.with_name(f"{path.stem}.episodes.html")
    try:
        links, home = save_episodes(report, folders, episodes, path), link_to(episodes)
    except TTCError as error:  # The figures do not depend on the logs.
        logger.warning("The report links to no episodes: %s", error)
        links, home = {}, ""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        report=report, wording=wording, Axis=Axis, links=links, episodes=home
    )
    write_atomically(path, page.encode(errors="replace"))
    console.print(f"Wrote {path}")
