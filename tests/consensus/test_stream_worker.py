from dcm.consensus.stream import hash_sample
from dcm.consensus.work_requests import WorkRequestEncoder
from dcm.messages.envelope import MessageKind
from tests.consensus.stream_fixture import StreamFixture


def test_worker_answers_only_the_first_valid_sample_from_its_own_aggregator():
    fixture = StreamFixture()
    worker = fixture.create_worker(1)

    def call_worker(sender, sample):
        call = fixture.sign_message(MessageKind.CALL, sender, WorkRequestEncoder(()).encode(sample))
        return [action.message.payload for action in worker.receive(call)]

    assert call_worker("a2", fixture.sign_sample(b"b")) == []
    assert call_worker("a1", None) == []
    assert call_worker("a1", fixture.sign_sample(b"")) == []
    assert call_worker("a1", fixture.sign_sample(b"b", round_number=1)) == []
    assert call_worker("a1", fixture.sign_message(MessageKind.SAMPLE, "a1", b"b")) == []
    assert call_worker("a1", fixture.sign_sample(b"a")) == [hash_sample(b"a") + b"a"]
    assert call_worker("a1", fixture.sign_sample(b"b")) == [hash_sample(b"a") + b"a"]
