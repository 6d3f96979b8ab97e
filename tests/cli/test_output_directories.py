import threading
from concurrent.futures import ThreadPoolExecutor

from dcm.cli.output_directories import reserve_output_directory


def test_simultaneous_reservations_are_distinct_and_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs/a-b-2").mkdir(parents=True)
    for stale_lock in (".a-b-1.lock", ".a-b-2.lock"):
        (tmp_path / "runs" / stale_lock).touch()
    barrier = threading.Barrier(4, timeout=60)

    def reserve_name(_):
        barrier.wait()
        with reserve_output_directory(None, "a/b") as path:
            barrier.wait()
            return path.name

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(reserve_name, range(4))) == ["a-b-1", "a-b-3", "a-b-4", "a-b-5"]
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["a-b-2"]
