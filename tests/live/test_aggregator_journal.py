from contextlib import closing, contextmanager

import pytest

import dcm
from dcm.consensus.aggregator import DurableRoundState
from dcm.live import aggregator_journal
from dcm.live.aggregator_journal import JournaledAggregator
from dcm.live.journal import Journal
from dcm.live.node_storage import EVIDENCE_FILE, JOURNAL_FILE, NodeStorage
from dcm.messages.envelope import MessageKind
from dcm.messages.node import Send
from dcm.messages.serialization import decode


@pytest.fixture
def deployment():
    overrides = {"groups": [{"model": "znn1", "workers": 1}], "signature": "ed25519", "ledger": "none"}
    with dcm.deploy(dcm.load("paper", overrides)) as deployment:
        yield deployment


@pytest.fixture
def open_node(deployment, tmp_path):
    """Start or restart the only aggregator. It has no worker, so it reports after a timeout."""

    @contextmanager
    def open_node():
        first_round = deployment.genesis_config.create_first_round(deployment.workload)
        with closing(NodeStorage(tmp_path, is_volatile=True)) as storage:
            yield JournaledAggregator("a1", first_round, storage, deployment.workload.get_attacks)

    return open_node


def get_broadcasts(actions):
    return [action.message for action in actions if isinstance(action, Send) and "a1" in action.to]


def tick_until_broadcast(node):
    for _ in range(100):
        if broadcasts := get_broadcasts(node.tick()):
            return broadcasts
    pytest.fail("no broadcast within 100 ticks")


def run_until_round(node, deployment, round_number):
    """Start `node`, and deliver its broadcasts to itself until it reaches `round_number`."""
    committee, pending_messages = node.aggregator.committee, get_broadcasts(node.start())
    private_key = deployment.private_keys[committee.keys["a1"].data]
    while node.aggregator.round.number < round_number:
        pending_messages = pending_messages or tick_until_broadcast(node)
        envelope = committee.codec.sign_message(pending_messages.pop(0), private_key)
        pending_messages += get_broadcasts(node.receive(committee.codec.verify_message(envelope, node.keys)))


def test_a_restarted_aggregator_sends_the_same_report_at_once(open_node):
    with open_node() as node:
        assert not node.has_stored_state
        assert get_broadcasts(node.start()) == []
        [report] = tick_until_broadcast(node)
    with open_node() as node:
        assert node.has_stored_state
        assert report.kind is MessageKind.REPORT
        assert get_broadcasts(node.start()) == [report]


@pytest.mark.parametrize("max_frames", [0, aggregator_journal.MAX_JOURNAL_FRAMES])
def test_a_restarted_aggregator_resumes_after_its_last_round(
    max_frames, open_node, deployment, tmp_path, monkeypatch
):
    monkeypatch.setattr(aggregator_journal, "MAX_JOURNAL_FRAMES", max_frames)
    with open_node() as node:
        run_until_round(node, deployment, 2)
        head = node.aggregator.round.previous_digest
    with (tmp_path / JOURNAL_FILE).open("r+b") as file:
        journaled_rounds = {decode(frame, DurableRoundState).round_number for frame in Journal(file)}
    assert (0 in journaled_rounds) == (max_frames > 0)
    with open_node() as node:
        assert (node.aggregator.round.number, node.aggregator.round.previous_digest) == (2, head)
        run_until_round(node, deployment, 3)
        assert len(node.evidence) == 3


@pytest.mark.parametrize("file_name", [EVIDENCE_FILE, JOURNAL_FILE])
def test_a_changed_byte_of_a_state_file_is_reported_and_the_file_is_kept(
    file_name, open_node, deployment, tmp_path
):
    with open_node() as node:
        run_until_round(node, deployment, 1)
        tick_until_broadcast(node)
    path = tmp_path / file_name
    content = path.read_bytes()
    for index in [*range(16), *range(16, len(content), 7)]:
        corrupt_content = bytearray(content)
        corrupt_content[index] ^= 1 << index % 8
        path.write_bytes(corrupt_content)
        with pytest.raises(dcm.InputError, match=f"{file_name} is corrupt.*consortium replace"), open_node():
            pass
        assert path.read_bytes() == corrupt_content


def test_an_interrupted_append_to_the_journal_is_discarded(open_node, tmp_path):
    with open_node() as node:
        node.start()
        tick_until_broadcast(node)
    path = tmp_path / JOURNAL_FILE
    content = path.read_bytes()
    for length in [*range(14), len(content) - 1]:
        path.write_bytes(content + content[:length])
        with open_node() as node:
            assert (node.has_stored_state, path.read_bytes()) == (True, content)
