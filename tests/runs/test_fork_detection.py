import pytest

from dcm.runs.fork_detection import ForkDetector, ForkError

DIGESTS = [bytes([value]) * 32 for value in range(3)]


def test_only_the_first_record_of_a_round_is_new():
    detector = ForkDetector(DIGESTS[:1])
    additions = [detector.add_record(number, DIGESTS[number], "a1") for number in (0, 1, 0, 1, 2)]
    assert additions == [False, True, False, False, True]


@pytest.mark.parametrize("round_number", [0, 1])
def test_another_digest_for_a_known_round_is_a_fork(round_number):
    with pytest.raises(ForkError, match=f"a3 holds .* round {round_number}") as error:
        ForkDetector(DIGESTS[:2]).add_record(round_number, DIGESTS[2], "a3")
    assert error.value.rule == "fork"
