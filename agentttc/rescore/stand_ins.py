"""What a replay puts in place of other packages' parts: a log's import paths are never imported."""

from collections.abc import Sequence
from typing import Self

from agentttc.evidence.base import Evidence, Terms
from agentttc.evidence.context import StepContext
from agentttc.evidence.settings import STRATEGY_TERM, EvidenceSettings
from agentttc.log.records import PoolRecord
from agentttc.pool import Candidate, Pool
from agentttc.strategies.scored import Scored


class LoggedScores(Scored):
    scores: tuple[float | None, ...]
    """Each candidate's, as the logged strategy set it."""
    counted: bool
    """Whether that strategy's ranking was a term of the score."""

    @classmethod
    def of(cls, logged: PoolRecord) -> Self:
        terms = {term for c in logged.candidates if c.evidence for term in c.evidence.terms}
        return cls(
            scores=tuple(candidate.score for candidate in logged.candidates),
            counted=STRATEGY_TERM in terms,
            top_k=logged.settings["strategy"]["top_k"],
        )

    def score(self, pool: Pool, candidate: Candidate) -> bool:
        candidate.score = next(iter(self.scores[candidate.index :]), None)
        return True

    def is_informative(self, pool: Pool) -> bool:
        return self.counted


class LoggedTerms(Evidence):
    values: dict[str, dict[int, float]]
    """The weighted terms that no kind in this process gives, by name and candidate."""

    @classmethod
    def of(cls, logged: PoolRecord, settings: EvidenceSettings) -> Self:
        values: dict[str, dict[int, float]] = {}
        for candidate in logged.candidates:
            for term, value in candidate.evidence.terms.items() if candidate.evidence else ():
                if term not in settings.weights:
                    values.setdefault(term, {})[candidate.index] = value
        return cls(values=values)

    async def gather(self, step: StepContext) -> str:
        return "read from the log"

    def terms(self, finalists: Sequence[Candidate]) -> Terms:
        return {t: [of.get(c.index, 0.0) for c in finalists] for t, of in self.values.items()}
