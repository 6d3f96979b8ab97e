"""Complete runs with faulty aggregators and network partitions."""

import numpy as np
import pytest

import dcm
from tests.support.runs import run_signed, run_unsigned


@pytest.fixture(scope="module")
def baseline():
    return run_unsigned(rounds=40)


@pytest.mark.parametrize("kind", ["crash", "equivocate", "lie", "frame", "censor"])
def test_run_completes_with_one_faulty_aggregator(kind, baseline, tmp_path):
    attack = {"kind": kind, "nodes": ["a2"], "start": 5, "stop": 30}
    result = run_signed(out=tmp_path / "run", rounds=40, attacks=[attack], aggregation__screen="verify")
    assert dcm.audit(tmp_path / "run").complete
    assert result.summary["silenced"] == []
    assert not any(node["marks"] for node in result.nodes)
    assert result.error[5:].max() < 2 * baseline.error[5:].max()
    assert result.weights[35:, 1].all(), "group 2 has a weight again after the attack"
    if kind == "equivocate":
        assert result.summary["view_changes"] >= 10
    else:
        assert not result.weights[6:29, 1].any()


@pytest.mark.parametrize(
    ("kind", "cause"),
    [("crash", "received no report from a1, a3"), ("lie", r"rejected the report of a1 \(the reported")],
)
def test_run_with_two_faulty_aggregators_stops_and_reports_the_cause(kind, cause, tmp_path):
    attack = {"kind": kind, "nodes": ["a1", "a3"], "start": 6}
    with pytest.raises(
        dcm.Stopped, match=f"no quorum in round 6: 3 aggregators must agree.*{cause}"
    ) as raised:
        run_signed(out=tmp_path / "run", rounds=20, attacks=[attack])
    assert len(raised.value.result.error) == 6
    audit = dcm.audit(tmp_path / "run")
    assert (audit.sound, audit.complete, audit.rounds_on_ledger) == (True, False, 6)


def test_five_aggregators_need_a_quorum_of_four():
    groups = [{"model": "znn1", "workers": 1}] * 5
    with pytest.raises(dcm.Stopped, match="4 aggregators must agree"):
        run_unsigned(rounds=3, groups=groups, attacks=[{"kind": "crash", "nodes": ["a1", "a2"]}])


def test_fork_by_two_twins_of_four_aggregators_is_detected():
    twins = [{"node": name, "side": ["a4", "w1.1", "w2.1"]} for name in ("a1", "a2")]
    partitions = [{"sides": [["a3"], ["a4"]], "duration": 1.0}]
    with pytest.raises(dcm.Stopped, match="fork"):
        run_unsigned(rounds=50, network={"twins": twins, "partitions": partitions})


def test_run_pauses_during_an_even_partition_and_resumes(baseline):
    partition = {"sides": [["a1", "a2"], ["a3", "a4"]], "start": 10, "duration": 3600.0}
    result = run_unsigned(rounds=40, network={"partitions": [partition]})
    assert result.summary["view_changes"] >= 1
    assert np.array_equal(result.solution[:10], baseline.solution[:10])
    assert (result.weights[10] > 0).sum() >= 3
    assert result.error[-1] == pytest.approx(baseline.error[-1], rel=1e-3)


def test_aggregator_catches_up_after_a_long_partition():
    partition = {"sides": [["a1"], ["a2", "a3", "a4"]], "start": 5, "duration": 0.3}
    result = run_unsigned(rounds=150, network={"partitions": [partition]})
    absent_rounds = np.flatnonzero(result.weights[:, 0] == 0)
    assert 40 < len(absent_rounds) == absent_rounds[-1] - absent_rounds[0] + 1 < 130


@pytest.mark.parametrize(("kind", "node"), [("equivocate", "a1"), ("crash", "a1"), ("lie", "a2")])
def test_20_percent_loss_and_a_byzantine_aggregator_at_most_double_the_error(kind, node):
    result = run_unsigned(network__loss=0.2, attacks=[{"kind": kind, "nodes": [node]}])
    assert (result.summary["rounds"], result.summary["silenced"]) == (857, [])
    assert result.summary["mae"] <= 2 * 7.2196e-3


def test_two_equivocators_of_seven_do_not_flood_a_duplicating_network():
    groups, attack = [{"model": "znn1", "workers": 1}] * 7, {"kind": "equivocate", "nodes": ["a1", "a2"]}
    result = run_unsigned(rounds=20, groups=groups, attacks=[attack], network__duplicate=0.5)
    assert result.summary["status"] == "complete"
