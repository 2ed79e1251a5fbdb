"""However a server cuts and labels a reply, the agent gets the same one."""

import asyncio
import json
import random
from itertools import accumulate, pairwise

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import agentttc
from agentttc.engines.chat_stream import ChatStream
from agentttc.engines.events import DONE, object_in, payloads_in
from rig.scripted import Raw
from tests.gateways.kit import RIGHT, WRONG, call_chunk, chunk, command_of, pool, sse, step

HUGE = 10**29 + 7
ARGUMENTS = [
    {"command": 'echo {"a": 1} {} é 😀'},
    {"command": "ls", "timeout": HUGE},
    {"edits": [{"old": "{", "new": "}"}, {"old": "{", "new": "}"}], "empty": {}},
    {"edits": {"edits": {"edits": 1}}},
]


def cut(text, rng):
    cuts = sorted(rng.sample(range(1, len(text)), min(len(text) - 1, rng.choice([0, 1, 5, 99]))))
    return [text[a:b] for a, b in pairwise([0, *cuts, len(text)])]


def argument_parts(arguments, style, rng):
    text = json.dumps(arguments, ensure_ascii=False)
    parts = cut(text, rng)
    return {
        "fragments": parts,
        "announced": ["", *parts, ""],
        "placeholder": ["{}", *parts],
        "closed with nothing": [*parts, "{}"],
        "growing": list(accumulate(parts)),
        "resent": [*parts, text],
        "respelt": [*parts, json.dumps(arguments, separators=(",", ":"))],
        "object": [None, arguments],
        "object twice": [arguments, arguments],
    }[style]


def quirky_pieces(calls, rng):
    index = rng.choice(["own", "none", "null", "zero", "from one"])
    ids = rng.choice(["first", "repeated", "none", "all the same", "fresh"])
    names = rng.choice(["first", "repeated", "empty"]) if ids != "fresh" else "first"
    style = rng.choice(
        "fragments,announced,placeholder,closed with nothing,growing,resent,respelt,object,"  # noqa: SIM905
        "object twice".split(",")
    )
    if ids == "all the same" and style.startswith("object"):
        index = "own"  # Else a second call could not be told from an update of the first.
    for number, (name, arguments) in enumerate(calls):
        for place, part in enumerate(argument_parts(arguments, style, rng)):
            piece = {"function": {"arguments": part}}
            if index != "none":
                piece["index"] = {"own": number, "zero": 0, "from one": number + 1}.get(index)
            if ids != "none" and not (ids == "first" and place):
                piece["id"] = {"all the same": "c", "fresh": f"c{number}.{place}"}.get(
                    ids, f"c{number}"
                )
            if names != "first" or not place:
                piece["function"]["name"] = "" if names == "empty" and place else name
            yield piece


class Wire:
    """What aiohttp gives for a body that arrives in these parts."""

    def __init__(self, parts):
        self._parts = iter(parts)

    async def readany(self):
        return next(self._parts, b"")


async def assemble(parts):
    stream = ChatStream()
    async for payloads in payloads_in(Wire(parts)):
        for payload in payloads:
            stream.add({"done": True} if payload == DONE else object_in(payload))
    stream.end(0, "the server")
    return stream.response["choices"][0]


def test_no_chunking_or_quirk_changes_the_reply():
    async def check(seed):
        rng = random.Random(seed)
        calls = [(rng.choice(["bash", "edit"]), each) for each in rng.sample(ARGUMENTS, 3)]
        calls = calls[: rng.randint(1, 3)]
        pieces = list(quirky_pieces(calls, rng))
        size = rng.choice([1, 2, len(pieces)])
        halves = ["Done \ud83d", "\ude00."] if rng.random() < 0.3 else cut("Done 😀.", rng)
        chunks = [chunk({"content": text}, rng.choice([None, ""])) for text in halves]
        chunks += [chunk({"tool_calls": pieces[i : i + size]}) for i in range(0, len(pieces), size)]
        chunks.append(chunk(finish=rng.choice(["tool_calls", "stop", "tool_use", "STOP", None])))
        lead, end = rng.choice(["data: ", "data:", ": ping\nevent: x\ndata: "]), rng.choice("\n\r")
        ending = "\n\n" if end == "\n" else "\r\n\r\n"
        text = "".join(lead + json.dumps(each) + ending for each in chunks) + "data: [DONE]"

        choice = await assemble(cut((text + rng.choice(["", ending])).encode(), rng))

        got = choice["message"]["tool_calls"]
        functions = [call["function"] for call in got]
        assert [(f["name"], json.loads(f["arguments"])) for f in functions] == calls, seed
        assert len({call["id"] for call in got if call["id"]}) == len(calls), seed
        assert (choice["message"]["content"], choice["finish_reason"]) == ("Done 😀.", "tool_calls")

    async def check_all():
        for seed in range(2000):
            await check(seed)

    asyncio.run(check_all())


@pytest.mark.parametrize(
    ("pieces", "functions"),
    [
        ([(0, "a", "ba", ""), (0, None, "sh", "{}")], [("bash", "{}")]),
        ([(0, "a", "bash", '{"a"'), (1, None, None, ":1}")], [("bash", '{"a":1}')]),
        (
            [
                (0, "a", "x", '{"a"'),
                (0, "b", "y", '{"b"'),
                (0, "a", "", ":1}"),
                (0, "b", "", ":2}"),
            ],
            [("x", '{"a":1}'), ("y", '{"b":2}')],
        ),
        ([(0, "a", "x", '{"a":1}'), (0, "b", "x", '{"a":1}')], [("x", '{"a":1}')] * 2),
        ([(0, "a", "x", '{"a":1}'), (0, None, None, '{"b":2}')], [("x", '{"a":1}{"b":2}')]),
    ],
)
def test_split_names_drifting_indexes_and_the_models_own_mistakes(pieces, functions):
    stream = ChatStream()
    for index, id, name, text in pieces:
        piece = {"index": index, "id": id, "function": {"name": name, "arguments": text}}
        stream.add(chunk({"tool_calls": [piece]}))
    assert [tuple(c["function"].values()) for c in stream.message["tool_calls"]] == functions


@pytest.mark.parametrize("finish", ["stop", "eos", "end_turn", "TOOL_USE", "function_call", None])
def test_any_word_for_a_normal_end_lets_a_sibling_win(gateway, finish):
    gateway.answer = pool(sse(call_chunk(WRONG, finish)), sse(call_chunk(RIGHT, finish)))
    assert command_of(step(gateway, ttc={"n": 3})) == RIGHT


@pytest.mark.parametrize(
    ("last", "finish"),
    [
        (chunk({"content": "Done."}, "tool_calls"), "stop"),
        (chunk({"content": "Do"}, "MAX_TOKENS"), "length"),
        (chunk({"content": "Do"}, "content_filter"), "content_filter"),
        (call_chunk("ls", "stop"), "tool_calls"),
        (call_chunk("l", "tool_calls", usage={"completion_tokens": 50}), "length"),
    ],
)
def test_the_finish_reason_says_what_the_reply_holds(gateway, last, finish):
    gateway.answer = lambda body: sse(last)
    assert step(gateway, max_tokens=50).response["choices"][0]["finish_reason"] == finish


def test_a_stream_that_just_stops_is_broken(gateway):
    gateway.answer = lambda body: sse(call_chunk("ls"), done=False)
    with pytest.raises(agentttc.ServerUnavailableError, match="broke off"):
        step(gateway, ttc={"retries": 0})


@pytest.mark.parametrize(
    "after", [b"data: ping", b'data: {"choices": [null]}', b'data: {"error": "lost"}', b"data: {"]
)
def test_what_follows_a_whole_reply_cannot_lose_it(gateway, after):
    whole, _ = sse(call_chunk("ls", "tool_calls")).parts
    gateway.answer = lambda body: Raw([whole + after + b"\n\n"])
    assert command_of(step(gateway, ttc={"retries": 0})) == "ls"


def test_a_refusal_inside_a_stream_is_learnt_from(gateway):
    error = {"error": {"message": "logprobs are not supported", "code": 400}}
    refusal, answer = sse(chunk({"role": "assistant"}), error), sse(call_chunk("ls"))
    gateway.answer = lambda body: refusal if "logprobs" in body else answer
    assert command_of(step(gateway)) == "ls"


@pytest.mark.parametrize("content_type", ["text/plain", "application/json", "text/event-stream"])
def test_a_body_is_read_by_what_it_holds(gateway, content_type):
    whole = {"choices": [{"message": call_chunk("ls")["choices"][0]["delta"]}]}
    for parts in [b"\n\n", json.dumps(whole, indent=1).encode()], sse(call_chunk("ls")).parts:
        gateway.answer = lambda body, parts=parts: Raw(parts, content_type)
        assert command_of(step(gateway)) == "ls"


VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.sampled_from([0, -1, HUGE, "", "x", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("x"), inner),
    max_leaves=3,
)


def fields(*names, **more):
    return st.fixed_dictionaries({}, optional=dict.fromkeys(names, VALUES) | more)


ENTRY = fields(
    "token", "id", "bytes", top_logprobs=VALUES | st.lists(fields("logprob"), max_size=2)
)
USAGE = fields("prompt_tokens", "completion_tokens", "cost", prompt_tokens_details=VALUES)


@settings(max_examples=80, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(VALUES, VALUES | USAGE, VALUES | fields(content=VALUES | st.lists(ENTRY, max_size=2)))
def test_nothing_beside_a_draft_loses_it(gateway, tmp_path, extra, usage, logprobs):
    arguments = json.dumps({"command": f"{RIGHT}\n", "extra": extra})
    piece = {"index": 0, "id": "a", "function": {"name": "bash", "arguments": arguments}}
    first = chunk({"tool_calls": [piece]})
    first["choices"][0]["logprobs"] = logprobs
    gateway.answer = lambda body: sse(first, chunk(finish="tool_calls", usage=usage))

    reply = step(gateway, ttc={"n": 2, "log": tmp_path / "log", "engine": "chat"})

    assert reply.message["tool_calls"][0]["function"]["arguments"] == arguments
    assert reply.record.outcome != "fallback"
