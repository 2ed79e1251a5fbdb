import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentttc import Client, read_log
from agentttc.log.records import WITHHELD_ID, CandidateRecord, PoolRecord
from agentttc.log.writer import MemoryLog
from rig.proxy import BASH
from rig.scripted import MODEL, Reply
from tests.core.test_log import record, request

KEY = "sk-0123456789abcdef"


def stored(candidates, prompt="task", secret=KEY):
    log, step = MemoryLog(), record("1")
    candidates = [CandidateRecord(index=0, fate="dropped", **fields) for fields in candidates]
    step.pool = PoolRecord(settings={}, scope="full", seed=0, why="", candidates=candidates)
    log.append(step, request(prompt), [secret])
    assert step.pool.candidates == candidates  # The caller's record is its own.
    return next(log.records())


@given(st.sets(st.integers(1, 40)), st.sampled_from([f"{KEY}' > f", KEY + KEY, KEY[:12]]))
def test_a_key_is_in_neither_pieces_nor_ids_however_it_is_split(cuts, ending):
    text = f"echo '{ending}"
    bounds = [0, *sorted(cut for cut in cuts if cut < len(text)), len(text)]
    pieces = [text[bounds[n] : bounds[n + 1]] for n in range(len(bounds) - 1)]
    ids = list(range(len(pieces)))
    (candidate,) = stored([{"pieces": pieces, "token_ids": ids}]).pool.candidates

    hidden = text.replace(KEY, "[redacted]").replace(KEY[:12], "[redacted]")
    assert "".join(candidate.pieces) == hidden
    assert len(candidate.pieces) == len(candidate.token_ids) == len(pieces)
    spelt = "".join(pieces[id] for id in candidate.token_ids if id != WITHHELD_ID)
    assert set(spelt) <= set("echo ' > f")


def test_ids_that_have_no_pieces_are_kept_only_if_they_cannot_spell_a_key():
    unread = {"pieces": ["So"], "token_ids": [1, 2, 3]}
    clean, leaky = (unread | {"message": {"content": text}} for text in ("ls", KEY))

    def ids(*arguments):
        return [candidate.token_ids for candidate in stored(*arguments).pool.candidates]

    assert ids([unread, clean]) == [[1, 2, 3], [1, 2, 3]]
    assert ids([unread, clean], f"KEY={KEY}") == [[1, -1, -1], [1, 2, 3]]
    assert ids([leaky, clean]) == [[1, -1, -1], [1, 2, 3]]


@pytest.mark.parametrize("secret", ["12345678", "candidates", 'quo"te\\é-key'])
def test_no_secret_breaks_a_record(secret):
    message = {"content": f"{secret} {json.dumps({'command': secret})}"}
    step = stored([{"pieces": ["a"], "token_ids": [12345678], "message": message}], secret=secret)
    assert step.pool.candidates[0].message == {"content": '[redacted] {"command": "[redacted]"}'}


def test_every_key_that_we_were_given_is_removed(scripted, tmp_path, monkeypatch):
    keys = [f"{place}-0123456789" for place in ("header", "query", "variable", "database")]
    monkeypatch.setenv("HF_TOKEN", keys[2])
    monkeypatch.setenv("DATABASE_URL", f"postgres://me:{keys[3]}@localhost/db")
    scripted.answer = lambda body: Reply(command=f"echo {' '.join(keys)} >> pkg/app.py")
    config = {"n": 2, "log": tmp_path / "log"}
    headers = {"Authorization": f"Bearer {keys[0]}"}
    client = Client(MODEL, f"{scripted.url}?api-key={keys[1]}", config, headers=headers)

    reply = client.chat([{"role": "user", "content": " ".join(keys)}], [BASH])

    assert all(key in str(reply.message) for key in keys)
    (step,) = read_log(tmp_path / "log")
    text = step.model_dump_json() + "".join(step.pool.candidates[0].pieces)
    assert "0123456789" not in text
