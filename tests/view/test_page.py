"""The page, in Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from agentttc.log.records import MoveRecord, PromptRecord
from rig.replayed import Trace
from tests.evidence.kit import made_up_step
from tests.needs import need
from tests.view.kit import agentttc, replay, save, traces

MARKUP = "</script><img src=x onerror=alert(1)><!--<b>{script}"


@pytest.fixture(scope="module")
def records():
    """Made before the browser starts, since Playwright then holds this thread's event loop."""
    pool = [
        Trace.of([6] * 40, "cat > src/app.py <<EOF\nsame\nold\nEOF"),
        Trace.of([1] * 40, "cat src/app.py"),
        Trace.of([2] * 20 + [4] * 20, "cat > src/app.py <<EOF\nsame\nnew\nEOF"),
        Trace.of([9] * 40),
    ]
    hostile = Trace.of([5] * 30, f"sed -i 's/a/{MARKUP}/' app.py")
    hostile.pieces[0] = MARKUP
    return {
        "read": replay([Trace.of([5] * 30, "ls")] * 2).record,
        "edit": replay(pool).record,
        "hostile": replay([hostile] * 2).record,
        "evidence": made_up_step(MARKUP).record,
        "adaptive": replay(traces(3, n=4)).record,
    }


@pytest.fixture(scope="module")
def browser(records):
    need(chromium := shutil.which("chromium"), "needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a log's page offline. Any error, dialog or request fails the test."""
    context, trouble = browser.new_context(offline=True, color_scheme="light"), []

    def open_page(source, address=""):
        assert not agentttc("view", source, "-o", tmp_path / "page.html").error
        page = context.new_page()
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda what: trouble.append(str(what)))
        page.on(
            "request", lambda request: request.is_navigation_request() or trouble.append(request)
        )
        page.goto((tmp_path / "page.html").as_uri() + address)
        page.wait_for_selector("h1")
        return page

    yield open_page
    context.close()
    assert trouble == []


def in_episode(name, *records):
    return [record.model_copy(update={"episode": name}) for record in records]


def test_from_a_run_to_a_step_and_back_by_keyboard(visit, records, tmp_path):
    for task, status in [("one", "unresolved"), ("two", "resolved")]:
        folder = tmp_path / "run" / "arms" / "a" / "0" / task
        save(folder / "selections.jsonl", *in_episode(task, records["read"], records["edit"]))
        (folder / "episode.json").write_text(json.dumps({"verdict": {"status": status}}))
    page = visit(tmp_path / "run")
    heading, press = page.locator("h1"), page.keyboard.press

    expect(page.locator("tbody tr")).to_have_count(2)
    page.keyboard.type("/resolved\n")
    expect(page.locator("tbody tr")).to_have_count(1)
    press("Enter")
    expect(heading).to_have_text("two")
    page.keyboard.type("j\n")
    expect(heading).to_have_text("Step 1: routine")
    press("n")
    expect(heading).to_have_text("Step 2: candidate 2 won among 4")
    press("k")
    expect(page.locator("main")).to_contain_text("candidate 1: rejected")
    press("u")
    expect(page.locator("a:focus")).to_have_text("Step 2")


def test_a_step_says_why_its_winner_won(visit, records, tmp_path):
    page = visit(save(tmp_path / "log.jsonl", records["edit"]), "#/1/1")

    text = page.inner_text("main")
    assert "Trigger: writes src/app.py: 2 lines" in text
    assert "closing 4 \u2212 3 \u00d7 opening 2 = -2" in text
    assert "Where the time went" in text
    rows = [row.split()[1:5] for row in page.locator(".ranking tbody tr").all_inner_texts()]
    assert [(which, score, fate) for which, score, _, fate in rows] == [
        ("#1", "-2.000", "rejected"),
        ("#2", "-2.000", "won"),
        ("draft", "-12.000", "outranked"),
        ("#3", "-18.000", "outranked"),
    ]
    assert page.locator(".differs").all_inner_texts() == ["old", "new"]
    assert page.locator("path.curve").count() == 4
    opening, closing = (window.bounding_box() for window in page.locator("rect.window").all())
    assert opening["width"] == pytest.approx(closing["width"], abs=1)
    assert (closing["x"] - opening["x"]) / opening["width"] == pytest.approx((32 - 2) / 8, abs=0.05)


def test_forks_and_predictions_are_drawn(visit, records, tmp_path):
    record = records["adaptive"].model_copy(deep=True)
    for candidate in record.pool.candidates:
        length = len(candidate.pieces)
        left = [None, *range(length - 1, 0, -1)]
        candidate.signals = {"expected_reward": [0.5] * length, "expected_length": left}
    *_, child, unstarted = record.pool.candidates
    child.parent, child.inherited = 1, 5
    unstarted.token_ids, unstarted.pieces, unstarted.signals = [], [], {}
    record.pool.moves = [MoveRecord(kind="pause", candidate=1, tokens=8, seconds=0.1)]
    record.pool.settings["strategy"] = {"name": "of-a-later-release"}

    page = visit(save(tmp_path / "log.jsonl", record), "#/1/1")

    titles = page.locator("h2").all_inner_texts()
    assert titles[:3] == ["Predicted reward", "Predicted length", "Forks"]
    tree = page.get_by_label("The tree of forks")
    assert (tree.locator("path").count(), tree.locator("circle").count()) == (4, 1)
    assert "NaN" not in page.inner_html("main")


def test_a_models_text_stays_text(visit, records, tmp_path):
    prompt = PromptRecord(messages=[{"role": "user", "content": MARKUP}])
    fields = {"episode": MARKUP, "model": MARKUP, "error": MARKUP, "prompt": prompt}
    log = save(tmp_path / "log.jsonl", records["hostile"].model_copy(update=fields))

    for address, times in [("#/", 2), ("#/1", 3), ("#/1/1", 5)]:
        page = visit(log, address)
        assert page.text_content("main").count(MARKUP) == times
        assert page.locator("img").count() == 0


def test_light_and_dark_follow_the_system_until_a_key_says_otherwise(visit, records, tmp_path):
    page = visit(save(tmp_path / "log.jsonl", records["read"]))

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.keyboard.press("t")
    assert background() == light


def test_each_piece_of_evidence_is_shown_as_text(visit, records, tmp_path):
    page = visit(save(tmp_path / "log.jsonl", records["evidence"]), "#/1/1")
    card = page.locator("section", has=page.get_by_role("heading", name="Evidence"))
    for said in (
        "changes /testbed/app.py",
        "2, with",
        "passes",
        "mended+2.00",
        "python repro.py",
        "unavailable",
    ):
        expect(card).to_contain_text(said)
    card.get_by_text("consensus").click()
    page.get_by_role("button", name="draft").click()
    expect(card).to_contain_text("failed with exit code 1")
    expect(card).to_contain_text(MARKUP)
    page.get_by_role("link", name="log.jsonl").click()
    expect(page.locator("p.bad")).to_contain_text("judge was unavailable in 1 of the 1 fan-outs")
