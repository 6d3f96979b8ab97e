import pytest
from fault_injection.directory_mutations import Mutation, TamperingOutcome, find_changed_round

from dcm.storage.run_directory import AuditFinding

TABLE = b"round,error\n0,0.5\n1,0.25\n"
EVIDENCE = b"\2\0\0\0ab\1\0\0\0c"


@pytest.mark.parametrize(
    ("file_name", "original", "mutated", "expected_round"),
    [
        ("rounds.csv", TABLE, TABLE.replace(b"error", b"errar"), None),
        ("rounds.csv", TABLE, TABLE.replace(b"0.5\n", b"0.5"), 0),
        ("rounds.csv", TABLE, TABLE.removesuffix(b"1,0.25\n"), 1),
        ("rounds.csv", TABLE, TABLE + b"1,0.25\n", None),
        ("evidence/rounds.bin", EVIDENCE, EVIDENCE.replace(b"b", b"x"), 0),
        ("evidence/rounds.bin", EVIDENCE, EVIDENCE.replace(b"\1", b"\3"), 1),
        ("nodes.csv", TABLE, TABLE[:-1], None),
    ],
)
def test_the_changed_round_is_that_of_the_first_differing_byte(file_name, original, mutated, expected_round):
    assert find_changed_round(file_name, original, mutated) == expected_round


def test_only_a_finding_at_the_changed_location_is_a_detection():
    mutation = Mutation("rounds.csv", 3, "flip_bit")

    def is_detected(file_name, round_number):
        return TamperingOutcome(mutation, AuditFinding(file_name, "reported", "", round_number)).is_detected

    assert is_detected("rounds.csv", 3)
    assert not is_detected("rounds.csv", 4)
    assert not is_detected("rounds.csv", None)
    assert not is_detected("summary.json", 3)
    assert not TamperingOutcome(mutation, None).is_detected
    assert not TamperingOutcome(mutation, None, "InputError: not a run directory").is_detected
