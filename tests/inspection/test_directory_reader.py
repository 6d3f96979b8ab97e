import shutil
from pathlib import Path

import pytest

import dcm
from dcm.runs.evidence import decode_entries
from dcm.runs.ledger import LedgerClient
from dcm.runs.stored_run import StoredRun

UNFINISHED_RUN = Path(__file__).parents[1] / "runs" / "formats" / "1" / "unfinished"


def test_crashed_aggregator_is_listed_with_the_rounds_that_lack_its_report(join_run):
    rows = dict(dcm.show(join_run.path, node="a4")[0].rows)
    assert rows["aggregator"] == "a4, of group 4"
    assert (rows["reports"], rows["missing reports"]) == ("in 3 of 6 records", "rounds 3-5")


def test_aggregator_name_selects_the_results_of_its_group(join_run):
    result_rows = dcm.show(join_run.path, round=0, node="a2")[-1].rows
    assert [row[:2] for row in result_rows] == [("a2", f"w2.{number}") for number in range(1, 6)]


def test_node_without_a_result_in_the_round_raises_input_error(join_run):
    with pytest.raises(dcm.InputError, match=r"round 5 contains no result of node w4\.1"):
        dcm.show(join_run.path, round=5, node="w4.1")


def test_evidence_beyond_the_ledger_is_not_counted():
    audit = dcm.audit(UNFINISHED_RUN)
    assert audit.rounds_on_ledger < audit.rounds
    rows = dict(dcm.show(UNFINISHED_RUN)[0].rows)
    assert rows["rounds"] == f"{audit.rounds_on_ledger}, without a final record"


def test_record_that_differs_from_the_ledger_is_reported_as_a_fork(join_run, monkeypatch):
    digests = [bytes.fromhex(dict(dcm.show(join_run.path, round=0)[0].rows)["digest"]), bytes(32)]
    monkeypatch.setattr(LedgerClient, "get_record_digests", lambda client: digests)
    with pytest.raises(dcm.InputError, match="round 1, rule fork"):
        dcm.show(join_run.path)


def test_round_with_a_corrupted_certificate_raises_input_error(join_run, tmp_path):
    with StoredRun(join_run.path, replay=False).open_evidence() as evidence:
        _, first_entry = next(decode_entries(evidence.read_frames(), 0))
    _, signature = first_entry.decision.certificate.signatures[0]
    evidence_path = shutil.copytree(join_run.path, tmp_path / "run") / "evidence" / "rounds.bin"
    evidence_path.write_bytes(evidence_path.read_bytes().replace(signature, signature[::-1]))
    with pytest.raises(dcm.InputError, match=r"cannot show .*evidence/rounds\.bin, round 0"):
        dcm.show(tmp_path / "run", round=0)
