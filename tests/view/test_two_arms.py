"""The report and the viewer in Chromium, on one real run in Docker with a scripted model."""

import json
import re
import shutil
from collections import Counter

import pytest
from playwright.sync_api import expect

from agentttc import read_log
from agentttc.evidence.kinds.written import INSTRUCTION
from agentttc.view import page as pages
from rig.harness import (
    FIX,
    GOLD,
    SUBMIT,
    invoke,
    invoke_json,
    run_arguments,
    toy_row,
    turn_of,
    write_lines,
    write_patches,
)
from rig.scripted import Reply, Scripted
from tests.harness.conftest import builder, toy_image  # noqa: F401
from tests.view.kit import address_of

REPRODUCE = "python -c 'import calc; assert calc.add(1, 2) == 3'"
GAINED, LOST, EMPTY, TORN = (f"toy__calc-{number}" for number in range(4))


def rewrite(operator):
    notes = "".join(
        f"# Note {n}: a line that every edit of this file shares.\n" for n in range(200)
    )
    return f"cat > calc.py <<'EOF'\n{notes}def add(a, b):\n    return a {operator} b\nEOF"


def agent(body, sampled):
    """On the first task a check finds the one right sibling. On the second, wrong ones agree."""
    about = re.search(r"\(toy (\d)\)", json.dumps(body["messages"]))
    if not about or INSTRUCTION in body["messages"][-1]["content"]:
        return Reply(content="I cannot.")
    task = int(about[1])
    drafts = [
        [REPRODUCE, rewrite("*"), SUBMIT],
        ["cat calc.py", FIX, SUBMIT],
        [SUBMIT],
        [SUBMIT.replace("git diff", "echo no patch")],
    ]
    command, confidence = drafts[task][turn_of(body)], 5
    if "seed" in body:
        sampled[task] += 1
        edits = [rewrite("/"), "sed -i s/nothing// calc.py", rewrite("+"), rewrite("%")]
        command = "sed -i 's/a - b/a * b/' calc.py" if task else edits[sampled[task] - 1]
        confidence = [2, 3, 4, 9][sampled[task] - 1]
    return Reply(content="Next.", command=command, confidence=confidence)


@pytest.fixture(scope="module", autouse=True)
def run(toy_image, tmp_path_factory):  # noqa: F811
    folder, sampled = tmp_path_factory.mktemp("two-arms"), Counter()
    tasks = write_lines(folder / "tasks.jsonl", [toy_row(n, toy_image) for n in range(4)])
    (best := folder / "best.yaml").write_text("{preset: best, n: 5, evidence: {finalists: 3}}")
    with Scripted(lambda body: agent(body, sampled)) as server:
        invoke(*run_arguments(server, tasks, folder / "run", "--arms", f"baseline,{best}"))
    return folder / "run"


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run, tmp_path / "run")


@pytest.fixture
def edit(run):
    (record,) = (r for r in read_log(run / "arms/best/0" / GAINED / "selections.jsonl") if r.pool)
    return record


def section(page, heading):
    return page.locator("section", has=page.get_by_role("heading", name=heading))


def open_task(page, report, task):
    page.goto(report.as_uri())
    page.get_by_role("link", name=task).click()
    expect(page.locator("h1")).to_have_text(task)


def test_a_gained_or_lost_task_opens_both_episodes_side_by_side(page, run):
    open_task(page, run / "report.html", GAINED)
    expect(page.locator(".sides .bad, .sides .good")).to_have_text(["unresolved", "resolved"])
    commands = [REPRODUCE, "cat > calc.py", SUBMIT]
    expect(page.locator(".turn code")).to_contain_text([each for each in commands for _ in "lr"])
    for heading in ("They part at step 2", "Patches"):
        marks = section(page, heading).locator("mark")
        expect(marks).to_have_text(["*", "+"])
        section(page, heading).scroll_into_view_if_needed()
        expect(marks.first).to_be_in_viewport()
    section(page, "They part").get_by_role("link").last.click()
    expect(page.locator("h1")).to_contain_text("won among 5")

    page.get_by_role("link", name="Report").click()
    page.get_by_role("link", name=LOST).click()
    expect(page.locator(".sides .bad, .sides .good")).to_have_text(["resolved", "unresolved"])
    page.locator(".turn a").first.click()
    expect(section(page, "Command").locator("pre")).to_contain_text(["cat calc.py", "a - b"])


def test_a_large_run_s_report_keeps_what_it_links_to(page, copy, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "THIN_ABOVE_BYTES", 0)
    invoke("report", copy, "--html", report := tmp_path / "else where" / "#1 é.html")
    assert [file.stat().st_mode & 0o777 for file in report.parent.iterdir()] == [0o600] * 2
    shutil.rmtree(copy)
    open_task(page, report, GAINED)
    expect(section(page, "They part at step 2").locator("mark")).to_have_text(["*", "+"])
    page.keyboard.press("u")
    expect(page.get_by_role("status")).to_have_text("8 of 8 episodes")
    page.get_by_role("link", name=f"best/0/{EMPTY}").click()
    expect(page.locator("main")).to_contain_text("run agentttc view")


def test_graded_predictions_are_compared_by_what_is_stored_of_them(page, run, tmp_path):
    other = write_patches(tmp_path / "other.jsonl", {GAINED: GOLD})
    sources = ["--predictions", run / "arms/baseline/0", "--predictions", other]
    out, tasks = tmp_path / "graded", run.parent / "tasks.jsonl"
    shutil.copytree(run / "verdicts", out / "verdicts")
    invoke("grade", "--out", out, "--dataset", tasks, "--ids", GAINED, *sources)
    invoke("report", out)
    open_task(page, out / "report.html", GAINED)
    expect(page.locator(".turn code")).to_contain_text([REPRODUCE, "cat > calc.py", SUBMIT])
    expect(section(page, "Patches")).to_contain_text(re.compile(r"a \+ b.*a \* b|a \* b.*a \+ b"))


def test_a_log_that_cannot_be_read_costs_the_report_only_its_links(copy, caplog):
    (copy / "arms/best/0" / GAINED / "selections.jsonl").write_text("not a log\n")
    invoke("report", copy)
    assert "links to no episodes" in caplog.text
    assert f"<li>{GAINED}" in (copy / "report.html").read_text()


def test_an_address_leads_to_the_same_step_or_to_none_as_the_run_changes(visit, copy, edit):
    shutil.move(copy / "arms/baseline", copy / "later")
    for log in (copy / "later").rglob("selections.jsonl"):
        log.rename(log.with_suffix(".later"))
    page = visit(copy, address_of(edit))
    page.get_by_role("button", name="draft").click()
    sent, shown = page.evaluate("location.hash"), page.inner_text("#standing")

    for log in shutil.move(copy / "later", copy / "arms/baseline").rglob("*.later"):
        log.rename(log.with_suffix(".jsonl"))
    visit(copy, sent)
    assert page.inner_text("#standing") == shown
    expect(page.locator("#trail")).to_contain_text(f"best/0/{GAINED}")

    shutil.rmtree(copy / "arms/best/0" / GAINED)
    kept = next(r for r in read_log(copy / "arms/best/0" / LOST / "selections.jsonl") if r.pool)
    visit(copy)
    for gone in (sent, address_of(kept, 99), "#/1/2", "#/episode/none", "#/compare/a/b", "#/%"):
        page.evaluate("location.hash = '#/'")
        expect(page.locator("h1")).to_have_text("run")
        page.evaluate("address => location.hash = address", gone)
        expect(page.locator("h1")).to_have_text("Not found")


def test_the_winner_is_first_and_each_loser_has_its_reason(visit, run, edit):
    page = visit(run, address_of(edit))
    rows = page.locator(".ranking tbody tr")
    expect(rows.first).to_be_in_viewport()
    expect(rows.locator("td:last-child")).to_have_text(
        [
            "won",
            *[re.compile(r"^outrankedbehind on mended by \d")] * 2,
            re.compile("^outrankednot tried: behind on consilience"),
            re.compile("^rejected.*changes no"),
        ]
    )
    page.get_by_role("button", name="draft").click()
    expect(page.locator("#standing")).to_contain_text("mended+0.00+2.00")


def test_the_filter_counts_as_the_report_does(visit, copy):
    changes = {LOST: {"verdict": {"status": "timeout"}}, GAINED: {"failure": "lost"}}
    for task, change in changes.items():
        path = copy / "arms/baseline/0" / task / "episode.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | change))
    arms, page = invoke_json("report", copy)["arms"], visit(copy)
    assert [arms[0]["counts"][kind] for kind in ("empty_patch", "patch_failed", "timeout")] == [
        1
    ] * 3
    for arm in arms:
        for kind in arm["counts"].keys() - {"total"}:
            page.get_by_label("Filter").fill(f"{kind} {arm['name']}")
            expect(page.locator("tbody tr")).to_have_count(arm["counts"][kind])
    page.get_by_label("Filter").fill("")
    page.get_by_role("button", name="unresolved 6").click()
    expect(page.locator("tbody tr")).to_have_count(6)


def fits(page):
    """Nothing is cut off or scrolls sideways, and no text of a chart is small."""
    return page.evaluate(
        """() => [...document.querySelectorAll("html, section, figure, .wide")]
                .every((box) => box.scrollWidth <= box.clientWidth)
            && [...document.querySelectorAll("svg text")].every((text) => {
                const own = text.getBoundingClientRect();
                const { left, right } = text.ownerSVGElement.getBoundingClientRect();
                return own.height >= 11 && own.left >= left - 1 && own.right <= right + 1;
            })"""
    )


def test_every_page_is_readable_at_400_pixels(page, run, edit):
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto((run / "report.html").as_uri())
    assert fits(page)
    for link, heading in [(GAINED, GAINED), ("run", "run"), (f"best/0/{GAINED}", "best/0/")]:
        page.get_by_role("link", name=link, exact=True).click()
        expect(page.locator("h1")).to_contain_text(heading)
        assert fits(page)
    page.get_by_role("link", name="Step 2").click()
    expect(page.locator("path.curve")).to_have_count(5)
    assert fits(page)
    page.get_by_role("button", name="draft").click()
    expect(page.get_by_role("button", name="draft")).to_be_in_viewport()
    expect(page.locator("#standing").get_by_text("mended", exact=True)).to_be_in_viewport()


def test_going_back_reloading_and_picking_keep_what_was_set(visit, page, run):
    page.set_viewport_size({"width": 1280, "height": 300})
    visit(run).get_by_label("Filter").fill("best")
    page.get_by_role("button", name="Light or dark").click()
    (link := page.get_by_role("link", name=f"best/0/{GAINED}")).scroll_into_view_if_needed()
    page.evaluate("scrollBy(0, 20)")
    in_list = page.evaluate("scrollY")
    link.click()
    page.get_by_role("link", name="Step 2").click()
    page.get_by_text("Reasoning", exact=True).click()
    page.get_by_text("Settings", exact=True).click()
    in_step = page.evaluate("scrollY")
    assert in_list and in_step

    for act in (lambda: page.keyboard.press("j"), page.reload):
        act()
        expect(page.locator(".ranking tbody tr").nth(1).get_by_role("button")).to_have_attribute(
            "aria-pressed", "true"
        )
        expect(page.locator("details[open] summary")).to_have_text(["Reasoning", "Settings"])
        assert page.evaluate("scrollY") == in_step
    page.go_back()
    for act in (page.go_back, page.reload):
        act()
        expect(page.get_by_label("Filter")).to_have_value("best")
        expect(page.locator("tbody tr")).to_have_count(4)
        assert page.evaluate("scrollY") == in_list
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
