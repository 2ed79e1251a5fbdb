import json

import pytest

from agentttc import InputError
from agentttc.labelled.reader import holds_pools, read_pools
from tests.labelled.kit import labelled
from tests.needs import shared_rows
from tests.view.kit import replay, save, traces

ROW = {
    "task_id": 7,
    "prompt_token_ids": [1, 2],
    "candidates": [
        {"token_ids": [3, 4], "correct": True, "finish_reason": "Length"},
        {"token_ids": [5], "correct": True},
        {"token_ids": [6], "correct": False},
    ],
}


@pytest.fixture(scope="module")
def pool():
    return labelled(traces(1), labels=[1, 0, None, 0.5, 0, 0, 0, 0])


def rows_in(folder, *rows):
    (path := folder / "pools.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_a_pilots_pools_are_read_from_its_file_or_its_folder(tmp_path, pool):
    line = pool.model_dump_json()
    (tmp_path / "pools.jsonl").write_bytes(f"\ufeff{line}\r\n\r\n{line}\r\n".encode())
    for path in tmp_path, tmp_path / "pools.jsonl":
        assert holds_pools(path)
        assert [each.model_dump_json() for each in read_pools(path)] == [line, line]


def test_a_torn_line_costs_only_its_own_pool(tmp_path, pool, caplog):
    line = pool.model_dump_json()
    (tmp_path / "pools.jsonl").write_text(f"{line[:500]}\n{line}\n{line[:4]}")
    assert holds_pools(tmp_path / "pools.jsonl") and len(list(read_pools(tmp_path))) == 1
    assert "line 1 was cut off" in caplog.text and "line 3 was cut off" in caplog.text


def test_a_newer_version_is_refused_whatever_its_fields(tmp_path):
    with pytest.raises(InputError, match=r"line 2 has pools format version 2.*upgrade"):
        list(read_pools(rows_in(tmp_path, ROW, {"version": 2, "candidates": "anything"})))


def test_a_plain_row_of_token_ids_is_converted(tmp_path):
    (pool,) = read_pools(rows_in(tmp_path, ROW))
    assert (pool.task, pool.prompt_token_ids, pool.request) == ("7", [1, 2], {})
    assert (pool.labels, pool.edits, pool.tokens.decoded) == ([0, 1, 0], [1, 2], 4)


def test_a_plain_row_with_text_keeps_what_the_benchmarks_need(tmp_path):
    row = shared_rows("pools.jsonl")[0]
    (pool,) = read_pools(rows_in(tmp_path, row))
    assert (pool.file, pool.check) == (row["file"], row["check"])
    assert pool.request == {"messages": row["messages"]}
    for given, read in zip(row["candidates"], pool.pool.candidates, strict=True):
        assert read.signals == {"confidence": given["confidence"]}
        assert (read.message["content"], read.token_ids) == (given["text"], given["token_ids"])
    changed = {place for place, c in enumerate(row["candidates"]) if c["outcome"] == "changed"}
    assert changed <= set(pool.edits) < set(range(32))


@pytest.mark.parametrize(
    ("row", "says"),
    [
        ([1], "no JSON object"),
        (ROW | {"prompt_token_ids": None}, "no prompt"),
        (ROW | {"candidates": [{"correct": True}]}, "give token_ids, or text"),
        (ROW | {"candidates": [{"token_ids": [1]}]}, "candidates.0.correct"),
        (
            ROW | {"candidates": [{"token_ids": [1], "confidence": [1, 2], "correct": True}]},
            "one value for each",
        ),
    ],
)
def test_a_bad_row_is_named_with_its_fault(tmp_path, row, says):
    with pytest.raises(InputError, match=f"line 2 is not a labelled pool.*{says}"):
        list(read_pools(rows_in(tmp_path, ROW, row)))


def test_labels_and_indices_must_match_the_candidates(tmp_path, pool):
    row = pool.model_dump(mode="json")
    reversed_pool = row["pool"] | {"candidates": row["pool"]["candidates"][::-1]}
    for fault in {"labels": [1]}, {"edits": [8]}, {"pool": reversed_pool}:
        with pytest.raises(InputError, match="line 1 is not a labelled pool"):
            list(read_pools(rows_in(tmp_path, row | fault)))


def test_a_log_or_another_folder_is_not_taken_for_pools(tmp_path):
    log = save(tmp_path / "selections.jsonl", replay(traces(1)).record)
    assert not holds_pools(log) and not holds_pools(tmp_path)
    for path, says in (log, "has no labels"), (tmp_path, "holds no"), (log / "a", "cannot read"):
        with pytest.raises(InputError, match=says):
            list(read_pools(path))
