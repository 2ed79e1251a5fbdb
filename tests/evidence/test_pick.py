"""`agentttc pick` on rows of patches."""

import difflib
import json
import lzma

import pytest
from typer.testing import CliRunner

from agentttc import InputError
from agentttc.cli import build_app
from tests.evidence.kit import BUGGY, FIXED, WRONG


def diff(after, before=BUGGY, path="calc.py"):
    lines = (text.splitlines(True) for text in (before, after))
    return "".join(
        difflib.unified_diff(*lines, f"a/{path}" if before else "/dev/null", f"b/{path}")
    )


def picked(path):
    result = CliRunner().invoke(build_app(["pick"]), ["pick", str(path)], catch_exceptions=False)
    return [json.loads(line) for line in result.stdout.splitlines()]


def row(*patches, files=None):
    files = {"calc.py": BUGGY} if files is None else files
    return json.dumps({"files": files, "candidates": [{"patch": patch} for patch in patches]})


def test_each_row_gets_a_winner_however_the_file_was_saved(tmp_path):
    with_scratch = diff(f"# Mended.\n{FIXED}") + diff("print(\n", "", "reproduce.py")
    rows = [
        row(diff(WRONG), with_scratch, diff(FIXED)),
        row(diff(WRONG), diff(FIXED), diff(FIXED), files={}),
        row(None, None, diff("def (\n"), diff("def (\n"), diff("x\n", "y\n"), diff(FIXED)),
        row(diff(WRONG), diff(FIXED)),
        row("", ""),
    ]
    (plain := tmp_path / "rows.jsonl").write_text("\ufeff" + "\r\n\r\n".join(rows))
    (packed := tmp_path / "rows.jsonl.xz").write_bytes(lzma.compress("\n".join(rows).encode()))
    assert [each["winner"] for each in picked(plain)] == [1, 1, 5, 0, 0]
    assert picked(packed) == picked(plain)


@pytest.mark.parametrize(
    ("text", "complaint"), [("", "is empty"), ('{"model_patch": ""}', "line 1 .* --dataset")]
)
def test_another_kind_of_file_is_explained(tmp_path, text, complaint):
    (path := tmp_path / "rows.jsonl").write_text(text)
    with pytest.raises(InputError, match=complaint):
        picked(path)
