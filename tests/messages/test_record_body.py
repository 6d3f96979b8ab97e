from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcm.errors import ProtocolViolation
from dcm.messages.record_body import MAX_ON_CHAIN_ENTRIES, RecordBody


@pytest.mark.parametrize("entry_count", [1, MAX_ON_CHAIN_ENTRIES, MAX_ON_CHAIN_ENTRIES + 1])
def test_large_solution_is_stored_in_the_annex(entry_count):
    solution = np.arange(float(entry_count))[:, None]
    body, annex = RecordBody(solution, np.ones(2), np.zeros(2), ("w1.1",), b"state").encode()
    assert (len(annex) > 100) == (entry_count > MAX_ON_CHAIN_ENTRIES) == (solution.tobytes() not in body)
    decoded = RecordBody.decode(body, annex)
    assert np.array_equal(decoded.solution, solution)
    assert (decoded.marked, decoded.worker_state) == (("w1.1",), b"state")
    with pytest.raises(ProtocolViolation, match="annex"):
        RecordBody.decode(body, annex + b"!")


@given(st.integers(0, 17), st.sampled_from([0, 1, 31, 64, 2**31, 2**63, 2**256 - 1]))
def test_mutated_body_is_rejected_or_bounded_by_its_size(word_index, value):
    body, annex = RecordBody(np.ones((1, 1)), np.ones(1), np.ones(1), ("w1.1",)).encode()
    mutated = body[: 32 * word_index] + value.to_bytes(32) + body[32 * word_index + 32 :]
    with suppress(ProtocolViolation):
        assert RecordBody.decode(mutated, annex).solution.size <= len(body)


@pytest.mark.parametrize("row_count", [2, 600])
def test_compact_body_keeps_its_lists_in_the_annex(row_count):
    marked = [f"w1.{number}" for number in range(4096)]
    content = RecordBody(np.ones((row_count, 1)), np.ones(4), np.ones(4), marked, b"state", b"pairs" * 9000)
    body, annex = content.encode_compact()
    assert len(body) < 700
    decoded = RecordBody.decode(body, annex)
    assert (list(decoded.marked), *decoded[4:]) == (marked, b"state", b"pairs" * 9000, False)
    assert np.array_equal(decoded.solution, content.solution)
    assert RecordBody.decode(body, None)[3:] == ([], b"", b"", True)
