from fractions import Fraction
from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcm.federated.masking import ONE, Masker, add_payload, derive_private_key, encode_fixed
from dcm.federated.messages import Commitment

PRIVATE_KEYS = {site: derive_private_key(site.encode() * 32, bytes(32), site) for site in "abcd"}
PUBLIC_KEYS = {site: key.public_key().public_bytes_raw() for site, key in PRIVATE_KEYS.items()}
MASKERS = [Masker(site, key, PUBLIC_KEYS) for site, key in PRIVATE_KEYS.items()]


@settings(max_examples=40)
@given(st.lists(st.floats(-1e60, 1e60), min_size=4, max_size=4), st.binary(max_size=8))
def test_the_masks_cancel_exactly_and_only_in_the_total_of_all_sites(values, context):
    payloads = [
        masker.mask_entries([encode_fixed(value)], context)
        for masker, value in zip(MASKERS, values, strict=True)
    ]
    (total,) = reduce(add_payload, payloads, [0])
    assert abs(total - ONE * sum(map(Fraction, values))) < len(values)
    for count in (1, 2, 3):
        assert abs(reduce(add_payload, payloads[:count], [0])[0]) > 2**460


def test_a_peer_that_copies_a_public_key_does_not_cancel_the_masks_of_a_third_site():
    public_keys = {"a": PUBLIC_KEYS["a"], "b": PUBLIC_KEYS["b"], "c": PUBLIC_KEYS["a"]}
    payload = Masker("b", PRIVATE_KEYS["b"], public_keys).mask_entries([ONE], b"")
    assert abs(add_payload([0], payload)[0]) > 2**460


@pytest.mark.parametrize("value", [2.0**201, float("nan"), -float("inf")])
def test_a_value_beyond_the_range_is_an_error(value):
    with pytest.raises(OverflowError):
        encode_fixed(value)


def test_a_public_key_of_low_order_is_no_commitment():
    assert Commitment.decode(bytes(32) + PUBLIC_KEYS["a"])
    assert Commitment.decode(bytes(64)) is None
