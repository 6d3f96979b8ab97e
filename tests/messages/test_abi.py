from contextlib import suppress

import eth_abi
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcm.errors import ProtocolViolation
from dcm.messages import abi

TYPES = ("uint64", "bool", [("string", "uint16", "bytes32")], ["string"], "bytes32", "bytes", "uint32")
ETH_ABI_TYPES = ("uint64", "bool", "(string,uint16,bytes32)[]", "string[]", "bytes32", "bytes", "uint32")
WORDS = st.binary(min_size=32, max_size=32)
BOUNDARY_WORDS = st.sampled_from([number.to_bytes(32) for number in (0, 1, 2, 32, 224, 2**16, 2**64)])
VALUES = st.tuples(
    st.integers(0, 2**64 - 1),
    st.booleans(),
    st.lists(st.tuples(st.text(max_size=40), st.integers(0, 2**16 - 1), WORDS), max_size=3).map(tuple),
    st.lists(st.text(max_size=40), max_size=3).map(tuple),
    WORDS,
    st.binary(max_size=70),
    st.integers(0, 2**32 - 1),
)


@given(VALUES)
def test_encoding_matches_eth_abi(values):
    encoded = eth_abi.encode(ETH_ABI_TYPES, values)
    assert abi.encode_values(TYPES, values) == encoded
    assert abi.decode_values(TYPES, encoded, "record") == values


@given(VALUES, st.data())
def test_only_the_canonical_encoding_is_decoded(values, data):
    encoded = abi.encode_values(TYPES, values)
    offset = 32 * data.draw(st.integers(0, len(encoded) // 32))
    mutated = encoded[:offset] + data.draw(WORDS | BOUNDARY_WORDS) + encoded[offset + 32 :]
    with suppress(ProtocolViolation):
        assert eth_abi.encode(ETH_ABI_TYPES, abi.decode_values(TYPES, mutated, "record")) == mutated
    for malformed in (encoded[: min(offset, len(encoded) - 1)], encoded + bytes(32)):
        with pytest.raises(ProtocolViolation, match="not a well-formed record"):
            abi.decode_values(TYPES, malformed, "record")
