from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcm.consensus.quorum import Certificate, Committee, VoteCounter, compute_max_faulty, compute_quorum_size
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import EnvelopeCodec, MessageKind, SigningDomain, VotePayload
from dcm.messages.keys import Secp256k1Scheme

DOMAIN = SigningDomain(b"r" * 32, 1, b"c" * 20)
KEYS = [Secp256k1Scheme().generate_key() for _ in range(5)]
PUBLIC_KEYS = [key.public for key in KEYS]
DIGESTS = (b"x", b"y")
VOTES = st.lists(st.tuples(st.sampled_from("abcde"), st.integers(0, 2), st.sampled_from(DIGESTS)))


@pytest.mark.parametrize("aggregator_count", range(1, 11))
def test_quorum_is_the_smallest_size_at_which_any_two_share_an_honest_aggregator(aggregator_count):
    def compute_min_overlap(size):
        return min(len({*range(size)} & {*other}) for other in combinations(range(aggregator_count), size))

    quorum_size, max_faulty = compute_quorum_size(aggregator_count), compute_max_faulty(aggregator_count)
    assert compute_min_overlap(quorum_size) > max_faulty >= compute_min_overlap(quorum_size - 1)
    assert quorum_size <= aggregator_count - max_faulty


def test_committee_defaults_to_the_founding_aggregators():
    committee = Committee(EnvelopeCodec(DOMAIN), PUBLIC_KEYS[:3])
    assert list(committee.groups.items()) == [("a1", 1), ("a2", 2), ("a3", 3)]


def test_committee_maps_between_name_group_index_and_key():
    original = Committee(EnvelopeCodec(DOMAIN), PUBLIC_KEYS[:3], {"a7": 2, "a1": 3, "north": 1})
    copy = original.copy_without_cache()
    assert copy.codec is not original.codec
    for committee in (original, copy):
        assert [committee.get_name(group) for group in (1, 2, 3)] == ["north", "a7", "a1"]
        assert [committee.get_index(name) for name in ("a7", "a1", "north")] == [0, 1, 2]
        assert [committee.find_name(key.data) for key in PUBLIC_KEYS[:4]] == ["a7", "a1", "north", None]
        assert [committee.get_leader(1, view) for view in (1, 2, 3)] == ["north", "a7", "a1"]


@given(VOTES)
def test_vote_counter_matches_a_naive_count(votes):
    counter, counted_votes = VoteCounter(3), {}
    for signer, view, digest in votes:
        counter.add_vote(signer, VotePayload(view, digest), b"")
    for signer in "abcde":
        if own_votes := [(view, digest) for voter, view, digest in votes if voter == signer]:
            highest_view = max(view for view, _ in own_votes)
            counted_votes[signer] = next(vote for vote in own_votes if vote[0] == highest_view)
    for view in range(3):
        signers_by_digest = {
            digest: sorted(signer for signer, vote in counted_votes.items() if vote == (view, digest))
            for digest in DIGESTS
        }
        for digest, signers in signers_by_digest.items():
            certificate = counter.build_certificate(VotePayload(view, digest))
            expected = signers[:3] if len(signers) >= 3 else None
            assert (certificate and [signer for signer, _ in certificate.signatures]) == expected
        assert counter.count_dissenting_votes(view) == min(map(len, signers_by_digest.values()))


def test_certificate_needs_a_quorum_of_distinct_votes_of_one_phase_round_and_view():
    committee, vote = Committee(EnvelopeCodec(DOMAIN), PUBLIC_KEYS[:4]), VotePayload(1, b"d" * 32)
    keys = dict(zip(("a1", "a2", "a3", "a4", "a5"), KEYS, strict=True))

    def sign_vote(name, kind=MessageKind.COMMIT, round_number=7, vote=vote):
        return name, keys[name].sign(committee.codec.encode_vote(kind, round_number, vote))

    def verify_with(*third_signature):
        certificate = Certificate(vote, (sign_vote("a1"), sign_vote("a2"), *third_signature))
        committee.verify_certificate(certificate, MessageKind.COMMIT, 7)

    verify_with(sign_vote("a4"))
    with pytest.raises(ProtocolViolation):
        verify_with()
    for invalid_signature in (
        sign_vote("a2"),
        sign_vote("a5"),
        ("a3", sign_vote("a2")[1]),
        sign_vote("a3", kind=MessageKind.PREPARE),
        sign_vote("a3", round_number=8),
        sign_vote("a3", vote=VotePayload(0, b"d" * 32)),
        sign_vote("a3", vote=VotePayload(1, b"e" * 32)),
    ):
        with pytest.raises(ProtocolViolation):
            verify_with(invalid_signature)
