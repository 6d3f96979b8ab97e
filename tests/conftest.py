import os
import sys
from contextlib import contextmanager

import pytest
from hypothesis import settings

import dcm
from dcm import registry
from dcm.cli import main

# The tests run in parallel, and BLAS's spare threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since the live tests mostly wait."""
    return os.process_cpu_count() + 1


@contextmanager
def _unload_plugins_on_exit():
    try:
        yield
    finally:
        for rule_registry in vars(registry).values():
            for name in list(rule_registry) if isinstance(rule_registry, registry.RuleRegistry) else ():
                if rule_registry[name].module_name.startswith("dcm_plugin_"):
                    del rule_registry._rules[name]


@pytest.fixture
def plugin(tmp_path):
    """Loads source as the plug-in mine.py, for this test only."""

    def load(source):
        (tmp_path / "mine.py").write_text(f"import os\nimport numpy as np\nimport dcm\n{source}")
        dcm.load_plugin(tmp_path / "mine.py")
        return tmp_path / "mine.py"

    with _unload_plugins_on_exit():
        yield load


@pytest.fixture
def no_report(monkeypatch):
    """Skips a sweep's report, which takes far longer than the cells of a test."""
    monkeypatch.setattr("dcm.api.sweep_runner.import_report_writer", lambda: lambda path: None)


@pytest.fixture
def dcm_command(capsys, monkeypatch, tmp_path):
    """Returns a command's exit status and output. Like a process, it leaves no plug-in loaded."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["dcm", *map(str, arguments)])
        with _unload_plugins_on_exit(), pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        return exit_info.value.code, " ".join((output.out + output.err).split())

    return call
