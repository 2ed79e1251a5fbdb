"""Which scripted reply answers a request.

A script is `{"when": text, "turns": [[draft, sibling, ...], ...]}`. The newest one whose `when`
is in a prompt answers it, from the turn that the prompt has reached. A request with no seed gets
the draft; seeded ones get the siblings, in their order of arrival. A resumed request goes on with
the first reply that fits; with `"branch": true`, with one that its seed picks.
"""

from collections import Counter
from functools import lru_cache

CHATML_HEADER = "<|im_start|>assistant\n"
HARMONY_HEADER = "<|start|>assistant"


class Playbook:
    def __init__(self):
        self.scripts = {}
        self._arrivals = Counter()

    def add(self, script):
        self.scripts.pop(script["when"], None)
        self.scripts[script["when"]] = script
        self._arrivals.clear()

    def answer(self, tokenizer, ids, seed, salt=None):
        """The ids that follow a request's own. None if no script has any."""
        start = _reply_start(tokenizer, ids)
        text, so_far = _decode(tokenizer, tuple(ids[:start])), ids[start:]
        script = next((s for when, s in reversed(self.scripts.items()) if when in text), None)
        if not (script and script["turns"]):
            return None
        turn = min(_turns_in(text), len(script["turns"])) - 1
        draft, *siblings = script["turns"][turn]
        if so_far:
            said = tokenizer.decode(so_far).rstrip("\ufffd")
            fitting = [reply for reply in [*siblings, draft] if reply.startswith(said)]
            if not fitting:
                return None
            reply = fitting[(seed or 0) % len(fitting) if script.get("branch") else 0]
        elif seed is None:
            self._arrivals[salt, hash(text)] = 0
            reply = draft
        else:
            reply = (siblings or [draft])[self._arrivals[salt, hash(text)] % (len(siblings) or 1)]
            self._arrivals[salt, hash(text)] += 1
        return [*_encode(tokenizer, reply), tokenizer.eos_token_id][len(so_far) :]


def _reply_start(tokenizer, ids):
    """After the first assistant header that follows the last message of anyone else."""
    chatml = "<|im_start|>" in tokenizer.all_special_tokens
    header = _encode(tokenizer, CHATML_HEADER if chatml else HARMONY_HEADER)
    start = len(ids)
    for place in range(len(ids) - len(header), -1, -1):
        if ids[place] == header[0]:
            if ids[place : place + len(header)] != header:
                break
            start = place + len(header)
            if chatml:
                break
    return start


def _turns_in(text):
    """In gpt-oss's format a turn is many messages, and ends at a call or on the final channel."""
    ended = text.count("<|call|>") + text.count("<|channel|>final<|message|>")
    return text.count(CHATML_HEADER) or 1 + ended


@lru_cache(maxsize=64)  # Every sibling has the same prompt.
def _decode(tokenizer, ids):
    return tokenizer.decode(list(ids))


@lru_cache(maxsize=256)
def _encode(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False)
