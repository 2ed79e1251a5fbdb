import json
import subprocess
import sys
import urllib.request

import pytest

from agentttc.actions import Action, History, ToolCalls

EDITS = {"type": "array", "items": {"$ref": "#/$defs/edit"}}
SCHEMA = {"properties": {"edits": EDITS}, "$defs": {"edit": {"type": "object"}}}


def calls(schema):
    return ToolCalls([{"function": {"name": "edit", "parameters": schema}}])


def reply(**arguments):
    function = {"name": "edit", "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"function": function}]}


def test_the_whole_schema_is_checked():
    assert calls(SCHEMA).parse(reply(edits=[{}])) == [Action("edit", {"edits": [{}]})]
    assert not calls(SCHEMA).parse(reply(edits=["{}"]))
    assert not calls(SCHEMA).parse(reply(edits="[]"))
    assert not calls({"properties": {"m": {"type": "string", "enum": ["a"]}}}).parse(reply(m="b"))


def test_an_earlier_reply_that_breaks_its_schema_still_counts():
    assert list(History([reply(edits="[]")], calls(SCHEMA))) == [Action("edit", {"edits": "[]"})]


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"edits": {"type": "list"}}},
        {"properties": ["edits"], "required": True},
        {"properties": {"edits": {"pattern": "("}}},
        {"$ref": "#"},
        {"$ref": "https://schemas.invalid/edit.json"},
        "object",
    ],
)
def test_a_broken_or_remote_schema_rejects_nothing(schema, monkeypatch):
    fetched = []
    monkeypatch.setattr(urllib.request, "urlopen", fetched.append)
    assert calls(schema).parse(reply(edits="x"))
    assert not fetched


def test_a_plain_call_does_not_import_jsonschema():
    tools = calls({"type": "object", "properties": {"command": {"type": "string"}}})
    code = "import sys; from agentttc.actions import ToolCalls\n"
    code += f"assert {tools!r}.parse({reply(command='ls')!r}) and 'jsonschema' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("value", [10**30, "\ud800", json.loads("[" * 300 + "]" * 300)], ids=type)
def test_any_json_has_a_key(value):
    key = Action("edit", {"a": value, "b": 1}).key
    assert key == Action("edit", {"b": 1, "a": value}).key != Action("edit", {"a": value}).key
