import shutil

import pytest
from fault_injection.directory_mutations import create_run_directory


@pytest.fixture(scope="package")
def original_directory(tmp_path_factory):
    create_run_directory(path := tmp_path_factory.mktemp("audit") / "run")
    return path


@pytest.fixture
def run_directory(original_directory, tmp_path):
    """A copy that the test may modify."""
    return shutil.copytree(original_directory, tmp_path / "copy")
