from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcm.consensus.record import Admission, Record, Replacement, verify_work_request
from dcm.errors import ProtocolViolation
from tests.consensus.round_fixture import RoundFixture

RECORD = Record(
    3,
    b"p" * 32,
    False,
    (Admission("w1.3", 1, b"k" * 32),),
    ("w1.1",),
    (Replacement(2, b"s" * 20, b"details"),),
    b"e" * 32,
    b"body",
)


@given(st.integers(0, 27), st.sampled_from([0, 2, 33, 64, 2**31, 2**63, 2**256 - 1]), st.integers(0, 700))
def test_corrupted_record_is_rejected_or_bounded_by_its_size(word_index, value, length):
    encoded = RECORD.encode()
    assert Record.decode(encoded) == RECORD
    mutated = encoded[: 32 * word_index] + value.to_bytes(32) + encoded[32 * word_index + 32 :]
    for corrupted in (mutated, encoded[:length]):
        with suppress(ProtocolViolation):
            assert len(Record.decode(corrupted).encode()) <= 4 * len(encoded)


def test_work_request_of_round_zero_has_no_record():
    with pytest.raises(ProtocolViolation, match="before round 0"):
        verify_work_request(RoundFixture().round.committee, 0, b"")
