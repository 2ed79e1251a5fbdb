"""Scripted upstream answers that several tests share."""

import itertools

from rig.replies import thought
from rig.scripted import Reply

BEST = "sed -i s/None/2/ src/app.py"


def edits(**fields):
    """The second sibling to arrive wins: a flat curve scores higher the lower it lies."""
    arrivals = itertools.count(1)

    def answer(body):
        number = next(arrivals) if "seed" in body else 0
        return Reply(
            reasoning=thought(number, words=24 + number),
            command=f"sed -i s/None/{number}/ src/app.py",
            confidence=2 if number == 2 else 5,
            **fields,
        )

    return answer
