"""A review that looks its findings up in a recorded pool, for whichever finalists a replay has."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from agentttc.evidence.base import Evidence
from agentttc.evidence.context import StepContext
from agentttc.evidence.foresight import results_in
from agentttc.evidence.review import Review
from agentttc.findings import EvidenceReport, Findings
from agentttc.pool import Candidate
from agentttc.rescore.engine import NotInLogError

# These need neither a sandbox nor a model, so they can be gathered again from the replies' text.
FROM_TEXT = ("effects", "consensus")


@dataclass(frozen=True)
class KnownEvidence:
    """What one selector's kinds of evidence have to say about a pool."""

    kinds: Sequence[Evidence]
    # By kind, and then by a candidate's place in the recorded pool. A kind that could not run
    # has no entry.
    findings: Mapping[str, Mapping[int, Findings]]
    # The selector's kinds that were never gathered, and those of them that it insists on.
    absent: Sequence[str]
    lacking: Sequence[str]
    has_failing_check: bool


def has_failing_check(kinds: Sequence[Evidence], step: StepContext) -> bool:
    """If the conversation shows no command, one may have failed: the findings will tell."""
    if not any(results_in(step.history, step.trigger)):
        return True
    return any(kind.has_failing_check(step) for kind in kinds)


class RecordedReview(Review):
    def __init__(
        self,
        step: StepContext,
        known: KnownEvidence,
        weights: Mapping[str, float],
        place_of: Callable[[Candidate], int],
    ) -> None:
        super().__init__(step, known.kinds, weights)
        # The kinds that a live step would have set to work by now, and so paid for.
        self.started: set[str] = set()
        self._known, self._place_of = known, place_of

    def has_failing_check(self) -> bool:
        return self._known.has_failing_check

    def prepare(self) -> None:
        self.started |= {"written"} & self._known.findings.keys()

    async def _gather(self, kind: Evidence) -> EvidenceReport:
        contenders = self._step.contenders
        try:
            available = self._look_up(kind, contenders)
        except NotInLogError:
            if len(contenders) > 1:  # A lone edit is compared with nothing.
                raise
            available = False
        return EvidenceReport(kind=kind.name, available=available, note="", seconds=0)

    def _look_up(self, kind: Evidence, contenders: Sequence[Candidate]) -> bool:
        if kind.name in self._known.lacking:
            raise NotInLogError(f"the evidence {kind.name}; record pools with it")
        if (known := self._known.findings.get(kind.name)) is None:
            return False
        places = {contender: self._place_of(contender) for contender in contenders}
        if not known.keys() >= set(places.values()):
            raise NotInLogError(f"the evidence {kind.name} on replies that were no finalists")
        if kind.name == "consensus":
            _count_votes(places, known)
        for contender, place in places.items():
            _copy(kind.name, known[place], contender.findings)
        if len({c.findings.effect and c.findings.effect.id for c in contenders}) > 1:
            self.started.add(kind.name)
        if lack := kind.restore(contenders):
            raise NotInLogError(lack)
        return True


def _copy(kind: str, known: Findings, findings: Findings) -> None:
    """Only that kind's part, since the rule for stopping reads whatever has been found."""
    if kind == "dry_run":
        findings.dry_run = known.dry_run
    elif kind == "effects":
        findings.effect = known.effect
    elif kind == "judge":
        findings.preference = known.preference
    if kind in known.results:
        findings.results[kind] = known.results[kind]
    if kind in known.extra:
        findings.extra[kind] = known.extra[kind]


def _count_votes(places: Mapping[Candidate, int], known: Mapping[int, Findings]) -> None:
    """Among these voters alone, who have other indices than in the record."""
    votes = Counter(effect.id for voter in places if (effect := voter.findings.effect))
    for voter, place in places.items():
        findings, alike = voter.findings, known[place].similarity
        findings.votes = votes[findings.effect.id] if findings.effect else None
        findings.similarity = {c.index: alike[p] for c, p in places.items() if p in alike}
