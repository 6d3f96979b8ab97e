import json

import pytest

import dcm
from tests.auditing.evidence_edits import edit_entries, edit_first_report, invalidate_report_signature
from tests.auditing.findings import locate_finding, replace_in_file


def test_a_round_is_sound_and_the_audit_says_what_it_trusted(original_directory):
    audit = dcm.audit(original_directory, round=7)
    assert (audit.sound, audit.complete, audit.round, audit.rounds) == (True, False, 7, 1)
    assert "signatures and screening before round 7" in audit.not_checked[1]
    assert not any("rounds.csv" in note for note in audit.not_checked)
    for round_number in (14, 10**20):
        with pytest.raises(dcm.InputError, match=f"no round {round_number}: the evidence has 14 rounds"):
            dcm.audit(original_directory, round=round_number)


def test_only_the_signatures_of_that_round_are_verified(run_directory):
    invalidate_report_signature(run_directory, 7)
    assert locate_finding(run_directory, round=7) == ("evidence/rounds.bin", 7, "signature")
    assert [dcm.audit(run_directory, round=round_number).sound for round_number in (6, 8)] == [True, True]


def test_changed_content_of_an_earlier_round_is_found(run_directory):
    edit_first_report(run_directory, 3, lambda raw: raw[:400] + bytes([raw[400] ^ 1]) + raw[401:])
    assert locate_finding(run_directory, round=7) == ("evidence/rounds.bin", 3, "signature")


def test_the_row_of_the_round_is_checked(run_directory):
    replace_in_file(run_directory / "rounds.csv", r"(?m)^(7,[^,]*),[^,]*", r"\1,0.001")
    assert locate_finding(run_directory, round=7) == ("rounds.csv", 7, "reported")


@pytest.mark.parametrize("value", ["large", None, [1]])
def test_a_summary_field_of_another_type_gives_a_warning(run_directory, value):
    assert dcm.audit(run_directory, round=0).warnings == []
    path = run_directory / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"rounding_bound": value}))
    (warning,) = dcm.audit(run_directory, round=0).warnings
    assert warning.startswith("summary.json does not match the schema")


def test_the_expected_head_ties_the_round_to_the_run(run_directory):
    head = json.loads((run_directory / "summary.json").read_text())["head"]
    assert dcm.audit(run_directory, round=2, expect_head=head).sound
    assert locate_finding(run_directory, round=2, expect_head="0" * 64)[2] == "head"
    edit_entries(run_directory, lambda entries: entries.pop(5))
    assert locate_finding(run_directory, round=2, expect_head=head) == ("evidence/rounds.bin", 5, "order")
