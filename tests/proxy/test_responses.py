"""The Responses API, through OpenAI's own client."""

import json

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from rig.proxy import BASH
from rig.replies import thought
from rig.scripted import MODEL, Failure, Reply
from tests.proxy.replies import BEST, edits
from tests.proxy.test_chat import HTTP

ASK = {"model": MODEL, "input": "Fix it.", "tools": [{"type": "function"} | BASH["function"]]}
GRAMMAR = {"type": "grammar", "syntax": "lark", "definition": "start: begin hunk+ end"}
APPLY_PATCH = {"type": "custom", "name": "apply_patch", "format": GRAMMAR}
PICTURE = "data:image/png;base64,AAAA"


@pytest.fixture
def client(proxy):
    with openai.OpenAI(base_url=proxy.url, api_key="sk-of-the-client", max_retries=0) as client:
        yield client


@pytest.fixture(params=["whole", "streamed"])
def ask(request, client):
    def streamed(**fields):
        with client.responses.stream(**fields) as stream:
            return stream.get_final_response()

    create = client.responses.create if request.param == "whole" else streamed
    return lambda **fields: create(**ASK | fields)


def test_an_edit_is_selected_and_the_next_prompt_holds_the_winner(proxy, upstream, ask):
    upstream.answer = edits(content="Fixing.")

    reply = ask()

    assert [item.type for item in reply.output] == ["reasoning", "message", "function_call"]
    call = reply.output[2]
    assert json.loads(call.arguments) == {"command": BEST}
    assert (reply.status, reply.output_text) == ("completed", "Fixing.")
    assert reply.usage.input_tokens == 100
    assert reply.usage.output_tokens == proxy.records()[0].tokens.reply

    upstream.answer = lambda body: Reply(content="Done.")
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "ok"}
    said = [item.model_dump(exclude_none=True) for item in reply.output]
    ask(input=[{"role": "user", "content": "Fix it."}, *said, result])

    _, turn, answer = upstream.bodies()[-1]["messages"]
    assert (turn["reasoning"], turn["content"]) == (thought(2, words=26), "Fixing.")
    assert turn["tool_calls"][0]["id"] == answer["tool_call_id"] == call.call_id
    assert len({record.episode for record in proxy.records()}) == 1


def test_a_custom_tool_is_a_function_upstream_and_its_patch_is_an_edit(proxy, upstream, ask):
    patch = "*** Begin Patch\n*** Update File: src/app.py\n@@\n-a\n+b\n*** End Patch"
    arguments = json.dumps({"input": patch})
    upstream.answer = lambda body: Reply(tool="apply_patch", arguments=arguments)

    (call,) = ask(tools=[APPLY_PATCH, {"type": "web_search"}]).output

    assert (call.type, call.name, call.input) == ("custom_tool_call", "apply_patch", patch)
    assert proxy.records()[0].outcome == "selected"
    (tool,) = upstream.bodies()[0]["tools"]
    assert "hunk+" in tool["function"]["parameters"]["properties"]["input"]["description"]

    result = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "Done"}
    ask(tools=[APPLY_PATCH], input=[call.model_dump(exclude_none=True), result])
    (again,) = upstream.bodies()[-1]["messages"][0]["tool_calls"]
    assert json.loads(again["function"]["arguments"]) == {"input": patch}


def test_what_codex_sends_becomes_a_prompt_that_any_template_takes(upstream, client):
    def said(role, text):
        return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}

    goals = {"type": "namespace", "name": "goals", "tools": [{"type": "function", "name": "get"}]}
    call = {"type": "function_call", "namespace": "goals", "name": "get", "arguments": "{}"}
    image = {"type": "input_image", "image_url": PICTURE}
    upstream.answer = lambda body: Reply(tool="goals__get", arguments="{}")

    reply = client.responses.create(
        model=MODEL,
        instructions="Be brief.",
        input=[
            {"type": "additional_tools", "role": "developer", "tools": [goals]},
            said("developer", "No network."),
            said("user", "<cwd>/app</cwd>"),
            said("user", "Fix it."),
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
            call | {"call_id": "a"},
            call | {"call_id": "b"},
            {"type": "function_call_output", "call_id": "a", "output": [image]},
            {"type": "function_call_output", "call_id": "b", "output": "none"},
            said("developer", "Approved."),
        ],
        reasoning={"effort": "low"},
        max_output_tokens=99,
        text={"format": {"type": "json_schema", "name": "x", "schema": {"type": "object"}}},
        tool_choice={"type": "function", "namespace": "goals", "name": "get"},
        include=["reasoning.encrypted_content"],
    )

    assert (reply.output[0].namespace, reply.output[0].name) == ("goals", "get")
    (body,) = upstream.bodies()
    assert [(each["role"], each["content"]) for each in body["messages"]] == [
        ("system", "Be brief.\n\nNo network."),
        ("user", "<cwd>/app</cwd>\n\nFix it."),
        ("assistant", None),
        ("tool", ""),
        ("tool", "none\n\n<system-reminder>\n\nApproved.\n\n</system-reminder>"),
        ("user", [{"type": "image_url", "image_url": {"url": PICTURE}}]),
    ]
    assert body["messages"][2]["reasoning"] == "Hm."
    assert (body["reasoning_effort"], body["max_tokens"]) == ("low", 99)
    assert body["tool_choice"]["function"] == {"name": "goals__get"}
    assert body["response_format"]["json_schema"]["schema"] == {"type": "object"}
    assert "include" not in body


@pytest.mark.parametrize("summary", [None, "auto"])
def test_every_event_fits_the_clients_own_types(proxy, upstream, summary):
    upstream.answer = lambda body: Reply(reasoning="Let me see.", content="Look.", command="ls")
    tool = ASK["tools"][0] | {"strict": False}
    fields = ASK | {"tools": [tool], "reasoning": {"summary": summary}, "stream": True}

    lines = HTTP.post(f"{proxy.url}/responses", json=fields).text.splitlines()

    adapter = TypeAdapter(ResponseStreamEvent)
    events = [adapter.validate_json(line[6:]) for line in lines if line.startswith("data: ")]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    kind = "response.reasoning_summary_text.delta" if summary else "response.reasoning_text.delta"
    assert "".join(event.delta for event in events if event.type == kind) == "Let me see."
    done = [event.item for event in events if event.type == "response.output_item.done"]
    assert done == events[-1].response.output and len(done) == 3
    Response.model_validate(
        HTTP.post(f"{proxy.url}/responses", json=fields | {"stream": False}).json()
    )


def test_a_reply_that_is_cut_off_is_incomplete(upstream, client):
    upstream.answer = lambda body: Reply(content="It is", finish="length")
    reply = client.responses.create(**ASK)
    assert (reply.status, reply.incomplete_details.reason) == ("incomplete", "max_output_tokens")


def test_a_stream_that_breaks_ends_as_a_failed_response(upstream, client):
    upstream.answer = lambda body: Reply(content="Done.", delay=0.01, finish="abort")
    *_, last = client.responses.create(**ASK, stream=True)
    assert (last.type, last.response.error.code) == ("response.failed", "server_error")


def test_tokens_are_counted_with_no_step(proxy, upstream, client):
    assert client.responses.input_tokens.count(**ASK).input_tokens == 100
    assert [body["max_tokens"] for body in upstream.bodies()] == [1]
    assert proxy.records() == []


def test_a_prompt_that_is_too_long_has_openais_code(upstream, ask):
    upstream.answer = lambda body: Failure(400, "past the maximum context length")
    with pytest.raises(openai.BadRequestError) as caught:
        ask()
    assert caught.value.code == "context_length_exceeded"


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input.0.id"),
        ({"input": []}, "input"),
        ({"input": ["Hi"]}, "input.0"),
        ({"input": [{"role": "robot", "content": "Hi"}]}, "input.0.role"),
        ({"input": [{"type": "function_call", "name": "a"}]}, "input.0.call_id"),
        ({"tools": [{"type": "function"}]}, "tools.0.name"),
    ],
)
def test_a_mistake_is_named_as_the_caller_spelt_it(upstream, client, fields, param):
    with pytest.raises(openai.BadRequestError) as caught:
        client.responses.create(**ASK | fields)
    assert caught.value.param == param
    assert upstream.bodies() == []
