import pytest

from tests.support.runs import run_signed


@pytest.fixture(scope="package")
def join_run(tmp_path_factory):
    """A signed run of six rounds, in which w1.6 joins and a4 crashes in round 3."""
    return run_signed(
        out=tmp_path_factory.mktemp("inspection") / "run",
        rounds=6,
        joins=[{"group": 1, "round": 1}],
        attacks=[{"kind": "crash", "nodes": ["a4"], "start": 3}],
    )
