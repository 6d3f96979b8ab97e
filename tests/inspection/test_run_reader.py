import pytest

import dcm
from dcm.inspection.run_reader import format_ranges
from tests.support.runs import run_unsigned


@pytest.mark.parametrize(
    ("round_numbers", "expected"),
    [
        ([], ""),
        ([3, 100, 101, 102], "3, 100-102"),
        (range(0, 24, 2), "0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22"),
        (range(0, 26, 2), "0, 2, 4, 6, 8, 10, ..., 14, 16, 18, 20, 22, 24"),
    ],
)
def test_format_ranges(round_numbers, expected):
    assert format_ranges(round_numbers) == expected


def test_joined_worker_is_listed_with_its_admission_round(join_run):
    admission_round = join_run.nodes[-1]["admitted"]
    worker_rows = dict(dcm.show(join_run.path, node="w1.6")[0].rows)
    assert (worker_rows["worker"], worker_rows["admitted"]) == (
        "w1.6, of group 1",
        f"in round {admission_round}",
    )
    assert dict(dcm.show(join_run.path, round=admission_round)[0].rows)["admitted"] == "w1.6"
    assert dict(dcm.show(join_run.path)[0].rows)["workers"] == "21, signing with ed25519"


def test_group_without_a_report_has_no_score(join_run):
    assert dcm.show(join_run.path, round=5)[1].rows[3] == ("a4", "none", "0")


def test_negative_round_raises_input_error(join_run):
    with pytest.raises(dcm.InputError, match="there is no round -1: the run has 6 rounds"):
        dcm.show(join_run.path, round=-1)


def test_workers_that_were_marked_but_not_silenced_are_listed(tmp_path, join_run):
    attacks = [
        {"kind": "bias", "nodes": ["w1.1"]},
        {"kind": "bias", "nodes": ["w2.2"], "start": 1, "stop": 2},
        {"kind": "bias", "nodes": ["w3.3"], "start": 1, "stop": 4},
    ]
    rows = dict(dcm.show(run_unsigned(out=tmp_path / "run", rounds=12, attacks=attacks).path)[0].rows)
    assert rows["silenced"].endswith(": w1.1")
    assert rows["marked but not silenced"] == "w3.3 (3 marks), w2.2 (1 mark)"
    assert "marked but not silenced" not in dict(dcm.show(join_run.path)[0].rows)
