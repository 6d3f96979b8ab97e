import pytest

from dcm.consensus.record import WorkRequest
from dcm.consensus.source import DurableSourceState, Source
from dcm.consensus.stream import StreamEnding
from dcm.errors import InputError
from dcm.messages.envelope import MessageKind
from dcm.messages.serialization import decode, encode
from tests.consensus.stream_fixture import StreamFixture


def sign_call(fixture, data, signers=("a1", "a2", "a3")):
    result = fixture.build_record(data, data, data)
    certificate = fixture.certify_record(result.proposal.record, signers, 0)
    payload = encode(WorkRequest(result.proposal.record, certificate, result.annex))
    return fixture.sign_message(MessageKind.CALL, "a1", payload, round_number=1)


def test_source_signs_the_next_sample_only_after_a_certified_record():
    fixture = StreamFixture()
    source = Source(fixture.committee)
    source.submit_sample(b"a")
    assert not source.receive(sign_call(fixture, b"a", signers=("a1", "a2")))
    with pytest.raises(InputError, match="round 0 is not certified"):
        source.submit_sample(b"b")
    (published,) = source.receive(sign_call(fixture, b"a"))
    assert published.result.content.solution.item() == ord("a")
    assert not source.receive(sign_call(fixture, b"a"))
    assert source.submit_sample(b"b")[0].message == (MessageKind.SAMPLE, 1, "s1", b"b")


def test_restarted_source_resends_the_journaled_sample():
    committee = StreamFixture().committee
    source = Source(committee)
    expected = source.submit_sample(b"a")[0]
    restarted = Source(committee, decode(encode(source.durable_state), DurableSourceState))
    assert not restarted.is_ready
    assert restarted.start()[0] == restarted.tick()[0] == expected


def test_source_refuses_a_run_that_is_ahead_of_its_journal():
    fixture = StreamFixture()
    with pytest.raises(InputError, match="state directory was lost"):
        Source(fixture.committee).receive(sign_call(fixture, b"a"))


def test_idle_source_learns_of_the_timeout():
    fixture = StreamFixture(timeout=1)
    source = Source(fixture.committee)
    (published,) = source.receive(sign_call(fixture, None))
    assert (published.result.ending, source.is_finished) == (StreamEnding.TIMEOUT, True)
    with pytest.raises(InputError, match="has ended"):
        source.submit_sample(b"a")
