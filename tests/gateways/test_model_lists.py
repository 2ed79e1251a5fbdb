"""Gateways that list their models oddly, in part, or not at all."""

import json

import pytest

import agentttc
from rig.scripted import Failure, Raw, Reply
from tests.gateways.kit import step


def listing(value):
    return Raw([json.dumps(value).encode()], "application/json")


def serving(name):
    missing = Failure(404, "The model does not exist")
    return lambda body: Reply(command="ls") if body["model"] == name else missing


@pytest.mark.parametrize(
    ("page", "served"),
    [
        *((Failure(status), "coder") for status in (400, 403, 404, 405, 501)),
        (Raw([b"<html>Welcome</html>"], "text/html"), "coder"),
        (listing({"data": None}), "coder"),
        (listing({"data": []}), "openai/coder"),
        (listing({"data": [{"id": "*"}, {"id": "other"}]}), "coder"),
        (listing([{"id": "coder", "max_model_len": "8192"}]), "coder"),
        (listing({"data": [None, 7, {}, {"id": None}, "Coder"]}), "Coder"),
        (listing({"models": [{"name": "coder:latest"}]}), "coder:latest"),
        (listing({"data": [{"id": "models/coder", "owned_by": {}}]}), "models/coder"),
    ],
)
def test_the_model_is_found(gateway, page, served):
    gateway.pages["/v1/models"], gateway.answer = page, serving(served)
    assert step(gateway, model="openai/coder", max_tokens=9).record.outcome == "routine"


@pytest.mark.parametrize(
    ("page", "fix"), [(Failure(404), "ends in /v1"), (listing({"data": ["coder"]}), r"\(coder\)")]
)
def test_a_name_that_is_neither_listed_nor_served(gateway, page, fix):
    gateway.pages["/v1/models"], gateway.answer = page, serving("coder")
    with pytest.raises(agentttc.ModelNotFoundError, match=fix):
        step(gateway, model="openai/codr")


@pytest.mark.parametrize("page", [Failure(500), Raw([b"<html>"], "text/html"), listing({})])
def test_any_answer_to_an_unknown_path_means_no_token_api(gateway, page):
    gateway.pages["/v1/chat/completions/render"] = page
    assert step(gateway, ttc={"retries": 0}).record.engine == "chat"
