import threading

import pytest

from dcm.errors import InputError
from dcm.live.sample_queue import SampleQueue


def drain_queue(queue):
    samples = []
    try:
        while True:
            samples.append(queue.get_sample(60))
    except EOFError:
        return samples


def test_block_keeps_every_sample_and_reads_none_ahead():
    samples = iter(range(100))
    queue = SampleQueue(samples, "block")
    assert queue.get_sample(60) == 0
    assert samples.__length_hint__() == 99
    assert drain_queue(queue) == list(range(1, 100))


def test_latest_keeps_only_the_newest_sample():
    is_exhausted = threading.Event()

    def generate_samples():
        yield from range(100)
        is_exhausted.set()

    queue = SampleQueue(generate_samples(), "latest")
    assert is_exhausted.wait(60)
    assert drain_queue(queue) == [99]


def test_a_read_error_follows_the_samples_before_it():
    def generate_samples():
        yield 1
        raise InputError("line 3 is too long")

    queue = SampleQueue(generate_samples(), "block")
    queue.check_header()
    assert queue.get_sample(60) == 1
    with pytest.raises(InputError, match="line 3"):
        queue.get_sample(60)
