import shutil

import pytest

import dcm
from tests.support.page_queries import INJECTION_TEXT
from tests.support.runs import run_signed


@pytest.fixture(scope="package")
def attacked_run(tmp_path_factory):
    """A signed run with its report. Twelve colluders attack from round 5, and are silenced in round 10."""
    scenario = dcm.load("byzantine", {"name": INJECTION_TEXT})
    run_directory = tmp_path_factory.mktemp("report") / "run"
    result = run_signed(scenario, run_directory, rounds=30, attacks__1__start=5)
    dcm.report(run_directory)
    return result


@pytest.fixture
def copied_directory(attacked_run, tmp_path):
    return shutil.copytree(attacked_run.path, tmp_path / "copy")
