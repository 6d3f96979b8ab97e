from contextlib import closing

import pytest

from dcm.parallel import ThreadPool


@pytest.mark.parametrize(("thread_count", "item_count"), [(1, 100), (3, 0), (3, 2), (3, 1000)])
def test_batch_processes_every_item_once(thread_count, item_count):
    processed_items = []
    with closing(ThreadPool(thread_count)) as thread_pool:
        finish_batch = thread_pool.start_batch(processed_items.append, range(item_count))
        finish_batch()
        assert sorted(processed_items) == list(range(item_count))
