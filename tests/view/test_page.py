"""The page, in Chromium."""

import json
import random

import pytest
from playwright.sync_api import expect

from agentttc.log.records import MoveRecord, PromptRecord
from agentttc.view import page as pages
from rig.replayed import Trace
from tests.evidence.kit import made_up_step
from tests.view.kit import address_of, replay, save, traces

MARKUP = "</script><img src=x onerror=alert(1)><!--<b>{script}"


@pytest.fixture(scope="module", autouse=True)
def records():
    pool = [
        Trace.of([6] * 40, "cat > src/app.py <<EOF\nsame\nold\nEOF"),
        Trace.of([1] * 40, "cat src/app.py"),
        Trace.of([2] * 20 + [4] * 20, "cat > src/app.py <<EOF\nsame\nnew\nEOF"),
        Trace.of([9] * 40),
    ]
    hostile = Trace.of([5] * 30, f"sed -i 's/a/{MARKUP}/' app.py")
    hostile.pieces[0] = MARKUP
    same = "cat > src/app.py <<EOF\n" + "".join(f"line_{n} = {n}\n" for n in range(5000))
    long = [Trace.of([2 + n] * 30, f"{same}last = {end}\nEOF") for n, end in enumerate("aab")]
    return {
        "long": replay(long, strategy={"name": "consilience", "think_first": False}).record,
        "read": replay([Trace.of([5] * 30, "ls")] * 2).record,
        "edit": replay(pool).record,
        "hostile": replay([hostile] * 2).record,
        "evidence": made_up_step(MARKUP).record,
        "adaptive": replay(traces(3, n=4)).record,
    }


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
    expect(heading).to_have_text("a/0/two")
    page.keyboard.type("j\n")
    expect(heading).to_have_text("Step 1: routine")
    expect(page.locator("pre")).to_have_text("ls")
    press("n")
    expect(heading).to_have_text("Step 2: candidate 2 won among 4")
    page.keyboard.type("jjjjk")
    expect(page.locator("#standing h2")).to_have_text("Candidate 3: outranked")
    press("u")
    expect(page.locator("a:focus")).to_have_text("Step 2")


def test_a_step_says_why_its_winner_won(visit, records, tmp_path):
    page = visit(save(tmp_path / "log.jsonl", records["edit"]), address_of(records["edit"]))

    text = page.inner_text("main")
    assert "Trigger: writes src/app.py: 2 lines" in text
    assert "closing 4 \u2212 3 \u00d7 opening 2 = -2" in text
    assert "Where the time went" in text
    rows = [" ".join(row.split()) for row in page.locator(".ranking tbody tr").all_inner_texts()]
    assert rows == [
        "1 #2 -2.000 48 won",
        "2 draft -12.000 48 outranked behind on consilience by 10",
        "3 #3 -18.000 41 outranked not tried: behind on consilience by 16",
        "#1 -2.000 48 rejected not an edit: writes no file",
    ]
    assert page.locator(".differs").all_inner_texts() == ["old", "new"]
    expect(page.locator("path.curve")).to_have_count(4)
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

    page = visit(save(tmp_path / "log.jsonl", record), address_of(record))

    titles = page.locator("h2").all_inner_texts()
    assert titles[2:5] == ["Predicted reward", "Predicted length", "Forks"]
    tree = page.get_by_label("The tree of forks")
    expect(tree.locator("path")).to_have_count(4)
    expect(tree.locator("circle")).to_have_count(1)
    assert "NaN" not in page.inner_html("main")


def test_a_models_text_stays_text(visit, records, tmp_path):
    prompt = PromptRecord(messages=[{"role": "user", "content": MARKUP}])
    fields = {"episode": MARKUP, "model": MARKUP, "error": MARKUP, "prompt": prompt}
    log = save(tmp_path / "log.jsonl", records["hostile"].model_copy(update=fields))

    page = visit(log)
    for heading, times in [("log.jsonl", 2), (MARKUP, 4), ("Step 1", 5)]:
        expect(page.locator("h1")).to_contain_text(heading)
        assert page.text_content("main").count(MARKUP) == times
        assert page.locator("img").count() == 0
        page.keyboard.type("j\n")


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
    record = records["evidence"]
    page = visit(save(tmp_path / "log.jsonl", record), address_of(record))
    card = page.locator("#standing")
    for said in ("changes /testbed/app.py", "2, with", "passes", "mended+2.00", "python repro.py"):
        expect(card).to_contain_text(said)
    expect(page.locator("td .bad")).to_contain_text(["unavailable"])
    page.get_by_role("button", name="draft").click()
    expect(card).to_contain_text("failed with exit code 1")
    expect(card).to_contain_text(MARKUP)
    page.get_by_role("link", name="log.jsonl").click()
    expect(page.locator("p.bad")).to_contain_text("judge was unavailable in 1 of the 1 fan-outs")


def test_long_edits_in_a_large_log_are_compared_whole(visit, records, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "THIN_ABOVE_BYTES", 0)
    page = visit(save(tmp_path / "log.jsonl", records["long"]), address_of(records["long"], 1))
    expect(page.get_by_role("heading", name="The edit is the same as the draft's")).to_be_visible()
    page.get_by_role("button", name="#2").click()
    expect(page.locator(".differs")).to_have_text(["last = a", "last = b"])
    expect(page.locator("mark")).to_have_text(["a", "b"])
    expect(page.locator("mark").first).to_be_in_viewport()


def common_length(left, right):
    lengths = [0] * (len(right) + 1)
    for line in left:
        above = lengths[:]
        for j, other in enumerate(right):
            lengths[j + 1] = above[j] + 1 if line == other else max(above[j + 1], lengths[j])
    return lengths[-1]


def test_a_diff_keeps_every_line_and_marks_as_few_as_can_be(visit, records, tmp_path):
    rng = random.Random(0)
    cases = [[rng.choices([*"abcd", ""], k=rng.randrange(25)) for _ in "lr"] for _ in range(300)]
    page = visit(save(tmp_path / "log.jsonl", records["read"]))
    diffs = page.evaluate("cases => cases.map(each => alignedLines(...each))", cases)
    for texts, rows in zip(cases, diffs, strict=True):
        assert [[row[side] for row in rows if row[side] is not None] for side in (0, 1)] == texts
        assert sum(left == right for left, right in rows) == common_length(*texts)
