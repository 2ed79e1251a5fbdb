import pytest

from agentttc.actions import Action, ToolCalls
from agentttc.engines.local.template import parse, render
from agentttc.errors import RequestRejectedError
from tests.local.tiny import ask, byte_tokenizer

TOOLS = [{"type": "function", "function": {"name": "bash"}}]
CALL = '<tool_call>\n{"name": "bash", "arguments": {"command": "ls é"}}\n</tool_call>'
LS = Action("bash", {"command": "ls é"})


def parsed(text, tokenizer=None, stops=(), **options):
    tokenizer, request = tokenizer or byte_tokenizer(), ask(**{"tools": TOOLS} | options)
    message = parse(tokenizer, request, render(tokenizer, request), tokenizer.encode(text), stops)
    return message.get("reasoning"), message["content"], ToolCalls(TOOLS).parse(message)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("plain", {}, (None, "plain", [])),
        (f"<think>hm</think>Look.{CALL}\n{CALL}", {}, ("hm", "Look.", [LS, LS])),
        (f"hm</think>\n{CALL}", {"chat_template_kwargs": {"think": True}}, ("hm", None, [LS])),
        (f"<think>maybe {CALL}", {}, (f"maybe {CALL}", "", [])),
        ("a <think> tag", {}, (None, "a <think> tag", [])),
        (CALL[:30], {}, (None, CALL[:30], [])),
        ("<tool_call>[1]</tool_call>", {}, (None, "<tool_call>[1]</tool_call>", [])),
        (CALL, {"tools": None}, (None, CALL, [])),
        (CALL, {"tool_choice": "none"}, (None, CALL, [])),
        ("one, two", {"stops": ["two", ","]}, (None, "one", [])),
    ],
)
def test_parses_think_tags_and_hermes_calls(text, options, expected):
    assert parsed(text, **options) == expected


def test_prefers_the_models_own_response_template():
    tokenizer = byte_tokenizer()
    call = {"open": "[call]", "close": "[/call]", "repeats": True, "content": "json"}
    call["transform"] = {"type": "function", "function": {"name": "bash", "arguments": "{content}"}}
    fields = {"thinking": {"open": "[mind]", "close": "[/mind]"}, "tool_calls": call, "content": {}}
    tokenizer.response_template = {"start_anchor": "assistant: ", "fields": fields}
    text = '[mind]hm[/mind]Look.[call]{"command": "ls é"}[/call]'
    assert parsed(text, tokenizer) == ("hm", "Look.", [LS])


def test_renders_tools_and_earlier_calls():
    call = {"function": {"name": "bash", "arguments": '{"command": "ls"}'}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Go."}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    tokenizer = byte_tokenizer()
    text = tokenizer.decode(render(tokenizer, {"messages": messages, "tools": TOOLS}))
    assert text.endswith('"bash"}}]\nuser: Go.<end>assistant: [ls]<end>assistant: ')
    assert call["function"]["arguments"] == '{"command": "ls"}'


def test_refuses_tools_that_the_model_would_never_see():
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = "{{ messages[0].content }}"
    with pytest.raises(RequestRejectedError, match="no place for tools"):
        render(tokenizer, ask(tools=TOOLS))
