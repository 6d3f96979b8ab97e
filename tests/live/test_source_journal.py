from contextlib import closing, suppress

import pytest

import dcm
from dcm.live.journal import Journal
from dcm.live.node_storage import NodeStorage
from dcm.live.source_journal import ROUNDS_PER_JOURNAL, JournaledSource
from tests.live.stream_scenario import create_sample, create_scenario


@pytest.fixture(scope="module")
def committee():
    with dcm.deploy(create_scenario(), input=[create_sample(0)]) as deployment:
        return deployment.recorder.statistics.next_round.committee


@pytest.mark.parametrize("round_count", [1, ROUNDS_PER_JOURNAL, 2 * ROUNDS_PER_JOURNAL, 350])
@pytest.mark.parametrize("is_stored", [False, True])
def test_a_restart_resends_the_last_stored_sample(round_count, is_stored, committee, tmp_path, monkeypatch):
    """Without `is_stored`, the process dies after it has truncated a journal, and before it appends."""
    with closing(NodeStorage(tmp_path, is_volatile=True)) as storage:
        node = JournaledSource(committee, storage, None)
        for round_number in range(round_count + 1):
            node.source.round_number = round_number
            with monkeypatch.context() as patch, suppress(TypeError):
                if round_number == round_count and not is_stored:
                    patch.setattr(Journal, "append", None)
                node.submit_sample(b"sample %d" % round_number)
    with closing(NodeStorage(tmp_path, is_volatile=True)) as storage:
        message = JournaledSource(committee, storage, None).start()[0].message
        frame_count = sum(len(storage.open_journal(path.name)) for path in tmp_path.iterdir())
    expected_round = round_count if is_stored else round_count - 1
    assert (message.round, message.payload) == (expected_round, b"sample %d" % expected_round)
    assert frame_count <= 2 * ROUNDS_PER_JOURNAL
