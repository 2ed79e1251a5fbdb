"""What a server's answers have shown of it. Every agent in the process shares this."""

import logging
from dataclasses import dataclass, field

from agentttc.engines.hosting import Bill, sign_of_hosting
from agentttc.engines.models import ServedModel
from agentttc.engines.server import Server
from agentttc.engines.tolerance import Tolerance

logger = logging.getLogger(__name__)


@dataclass
class ServerTraits:
    # The name under which it has served the model, or is expected to.
    model_id: str
    bill: Bill
    tolerance: Tolerance = field(default_factory=Tolerance)
    # The fields of requests that it has answered.
    proven: set[str] = field(default_factory=set)
    # Whether any reply has had top logprobs. Some servers leave them out of tool calls only.
    gave_logprobs: bool = False
    # Whether a request that names no temperature gets 0. None until that has been seen.
    greedy_by_default: bool | None = None
    _said: set[str] = field(default_factory=set)

    def concede(self, more: Tolerance) -> None:
        if (tolerance := self.tolerance | more) != self.tolerance:
            self.tolerance = tolerance
            self.say_once(f"refuses {more}, so requests now go without")

    def say_once(self, fact: str) -> None:
        if fact not in self._said:
            self._said.add(fact)
            logger.warning("%s %s", self.bill.url, fact)


def traits_of(server: Server, model: ServedModel) -> ServerTraits:
    known, url = server.shared.traits, server.endpoint.public_url
    if model.id not in known:
        known[model.id] = ServerTraits(model.id, Bill(url, sign_of_hosting(server.endpoint, model)))
    traits: ServerTraits = known[model.id]
    return traits
