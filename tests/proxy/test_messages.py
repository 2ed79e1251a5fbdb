"""The Messages API, through Anthropic's own client."""

import anthropic
import pytest

from rig.proxy import BASH, serving
from rig.replies import thought
from rig.scripted import MODEL, Failure, Reply
from tests.proxy.replies import BEST, edits

TASK = [{"role": "user", "content": "Fix it."}]
TOOL = {"name": "bash", "input_schema": BASH["function"]["parameters"]}
PROMPT = {"model": MODEL, "messages": TASK, "tools": [TOOL]}
ASK = PROMPT | {"max_tokens": 500}


def connect(proxy, **keys):
    return anthropic.Anthropic(
        base_url=proxy.root, max_retries=0, _strict_response_validation=True, **keys
    )


@pytest.fixture
def client(proxy):
    with connect(proxy, api_key="sk-of-the-client") as client:
        yield client


@pytest.fixture(params=["whole", "streamed"])
def ask(request, client):
    def streamed(**fields):
        with client.messages.stream(**fields) as stream:
            return stream.get_final_message()

    create = client.messages.create if request.param == "whole" else streamed
    return lambda **fields: create(**ASK | fields)


def test_an_edit_is_selected_and_the_next_prompt_holds_the_winner(proxy, upstream, ask):
    upstream.answer = edits(content="Fixing.")

    reply = ask()

    thinking, text, use = reply.content
    assert thinking.signature and text.text == "Fixing."
    assert (use.name, use.input, reply.stop_reason) == ("bash", {"command": BEST}, "tool_use")
    assert reply.usage.input_tokens == 100
    assert reply.usage.output_tokens == proxy.records()[0].tokens.reply
    assert upstream.requests[-1][1]["Authorization"] == "Bearer sk-of-the-client"

    upstream.answer = lambda body: Reply(content="Done.")
    said = [block.model_dump(exclude_none=True) for block in reply.content]
    result = {"type": "tool_result", "tool_use_id": use.id, "content": "ok"}
    turns = [{"role": "assistant", "content": said}, {"role": "user", "content": [result]}]
    assert ask(messages=TASK + turns).stop_reason == "end_turn"

    _, turn, answer = upstream.bodies()[-1]["messages"]
    assert (turn["reasoning"], turn["content"]) == (thought(2, words=26), "Fixing.")
    assert turn["tool_calls"][0]["id"] == answer["tool_call_id"] == use.id
    assert len({record.episode for record in proxy.records()}) == 1


def test_what_claude_code_sends_becomes_a_prompt_that_any_template_takes(upstream, client):
    def texts(*all):
        return [
            {"type": "text", "text": each, "cache_control": {"type": "ephemeral"}} for each in all
        ]

    use = {"type": "tool_use", "id": "a", "name": "bash", "input": {"command": "ls"}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": texts("app.py")}
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}

    client.beta.messages.create(
        model=MODEL,
        max_tokens=99,
        system=texts("x-anthropic-billing-header: cch=1f", "You are an agent.", "Be brief."),
        messages=[
            {"role": "user", "content": texts("Fix it.")},
            {"role": "system", "content": texts("In /app.")},
            {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "x"}, use]},
            {"role": "user", "content": [image, result]},
        ],
        tools=[
            {"type": "bash_20250124", "name": "bash"},
            {"type": "web_search_20250305", "name": "web_search"},
        ],
        tool_choice={"type": "any", "disable_parallel_tool_use": True},
        stop_sequences=["STOP"],
        output_config={"effort": "max"},
        metadata={"user_id": "someone"},
    )

    (body,) = upstream.bodies()
    assert [(each["role"], each["content"]) for each in body["messages"]] == [
        ("system", "You are an agent.\n\nBe brief."),
        ("user", "Fix it.\n\n<system-reminder>\n\nIn /app.\n\n</system-reminder>"),
        ("assistant", None),
        ("tool", "app.py"),
        ("user", [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]),
    ]
    assert [tool["function"]["parameters"] for tool in body["tools"]] == [TOOL["input_schema"]]
    assert (body["tool_choice"], body["parallel_tool_calls"]) == ("required", False)
    assert (body["stop"], body["max_tokens"], body["reasoning_effort"]) == (["STOP"], 99, "high")
    assert "metadata" not in body


def test_thinking_that_is_disabled_and_blank_text_give_no_blocks(upstream, ask):
    upstream.answer = lambda body: Reply(reasoning="Hm.", content="\n\n", command="ls")
    assert [block.type for block in ask(thinking={"type": "disabled"}).content] == ["tool_use"]


def test_a_call_that_is_cut_off_still_has_an_object(upstream, ask):
    upstream.answer = lambda body: Reply(arguments='{"command": "l', finish="length")
    reply = ask()
    assert (reply.content[0].input, reply.stop_reason) == ({}, "max_tokens")


def test_tokens_are_counted_with_no_step(proxy, client):
    assert client.messages.count_tokens(**PROMPT).input_tokens == 100
    assert proxy.records() == []


@pytest.mark.parametrize(
    ("failure", "kind", "says"),
    [
        (Failure(400, "past the context length"), "invalid_request_error", "prompt is too long"),
        (Failure(429, "slow down"), "rate_limit_error", "slow down"),
        (Failure(500, "oops"), "api_error", "oops"),
    ],
)
def test_the_upstreams_errors_take_anthropics_shape(upstream, ask, failure, kind, says):
    upstream.answer = lambda body: failure
    with pytest.raises(anthropic.APIStatusError) as caught:
        ask()
    body = caught.value.body
    assert (caught.value.status_code, body["type"]) == (failure.status, "error")
    assert body["error"]["type"] == kind and body["error"]["message"].startswith(says)


def test_a_stream_that_breaks_ends_in_an_error_event(upstream, client):
    upstream.answer = lambda body: Reply(content="Done.", delay=0.01, finish="abort")
    with pytest.raises(anthropic.APIError, match="broke off its reply"):
        list(client.messages.create(**ASK, stream=True))


def test_a_mistake_is_named_as_the_caller_spelt_it(client):
    messages = [{"role": "user", "content": [{"type": "tool_result"}]}]
    with pytest.raises(anthropic.BadRequestError, match=r"messages\.0\.content\.0\.tool_use_id"):
        client.messages.create(**ASK | {"messages": messages})


def test_the_proxys_key_comes_in_either_header_and_goes_no_further(upstream, tmp_path):
    with serving(upstream.url, tmp_path, AGENTTTC_API_KEY="sk-of-the-proxy") as proxy:
        for keys in ({"api_key": "sk-of-the-proxy"}, {"auth_token": "sk-of-the-proxy"}):
            assert connect(proxy, **keys).messages.create(**ASK).stop_reason == "tool_use"
        with pytest.raises(anthropic.AuthenticationError) as caught:
            connect(proxy, api_key="sk-of-another").messages.create(**ASK)
    assert caught.value.body["error"]["type"] == "authentication_error"
    assert "sk-of-the-proxy" not in str(upstream.requests)
