"""What the model and selection did in an episode, from its totals and its selection log."""

from collections.abc import Iterable
from statistics import median_low

from agentttc.harness.store.records import Activity
from agentttc.log.records import StepRecord
from agentttc.log.totals import Totals
from agentttc.strategies import STRATEGIES


def activity_of(totals: Totals, records: Iterable[StepRecord] = ()) -> Activity:
    activity = Activity.model_validate(totals.model_dump())
    for record in records:
        if not (pool := record.pool) or record.outcome not in ("selected", "fallback"):
            continue
        scored = [candidate for candidate in pool.candidates if candidate.score is not None]
        activity.candidates += len(pool.candidates)
        activity.candidates_scored += len(scored)
        activity.scopes[pool.scope] += 1
        if lengths := [candidate.scored_tokens for candidate in scored if candidate.scored_tokens]:
            activity.scored_lengths.append(length := median_low(lengths))
            strategy = STRATEGIES.from_log(pool.settings.get("strategy"))
            if strategy and (opening := strategy.score_windows(length).get("opening")):
                activity.window_lengths.append(opening.stop - opening.start)
    return activity
