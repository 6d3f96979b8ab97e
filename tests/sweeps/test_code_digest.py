import importlib
import linecache
import os
import subprocess
import sys
from itertools import count

import pytest

from dcm import registry
from dcm.registry import Rule
from dcm.sweeps.code_digest import compute_code_digest

NOTEBOOK = """
import dataclasses
import functools
import numpy as np

GAIN, TAPS, KINDS = 0.5, np.array([1.0, 2.0]), {"a", "b"}

class Shape:
    def __init__(self, width):
        self.width = width

    @staticmethod
    def bend(x):
        return x + 3

@dataclasses.dataclass(slots=True)
class Limits:
    upper: int

    @property
    def lower(self):
        return self.upper - 22

@functools.cache
def twice(x):
    return twice(x - 1) if x else 4

def scale_by(factor):
    return lambda x: factor * x

shape, scale, limits = Shape(6), scale_by(7), Limits(33)
select = {"b1": lambda x: x, "c1": lambda x: -x}["b1" ]

def rule(error):
    offset = select(limits.lower) + TAPS + twice(1)
    return [GAIN * np.sin(item) + offset + shape.bend(scale(item)) for item in error if KINDS]
"""

PLUGIN = """
import user_gains

@dcm.activation
def scaled(error):
    from user_package import deferred

    return user_gains.GAIN * deferred.OFFSET * error
"""
MODULES = {
    "user_gains.py": "from user_constants import SCALE\nGAIN = SCALE * 1",
    "user_constants.py": "SCALE = 1",
    "user_package/__init__.py": "",
    "user_package/deferred.py": "from .sibling import OFFSET",
    "user_package/sibling.py": "OFFSET = 1",
}

_cell_numbers = count()


def digest_notebook(source, has_source=True):
    """Execute `source` as IPython executes a cell, and return the digest of its function `rule`."""
    file_name, namespace = f"<cell-{next(_cell_numbers)}>", {"__name__": "__main__"}
    if has_source:
        linecache.cache[file_name] = (len(source), None, source.splitlines(keepends=True), file_name)
    exec(compile(source, file_name, "exec"), namespace)
    return compute_code_digest([Rule("mine", namespace["rule"], {})])


def digest_plugin():
    return compute_code_digest([registry.activation["scaled"]])


@pytest.fixture
def module_directory(tmp_path, monkeypatch):
    for name, source in MODULES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path
    for name in ("user_gains", "user_constants"):
        sys.modules.pop(name, None)


@pytest.fixture
def unmodified_files(monkeypatch):
    """Treat the test's files as older than the process, as they are for a command."""
    monkeypatch.setattr("dcm.sweeps.code_digest.is_modified_since_startup", lambda file: False)


def test_unrelated_notebook_variables_do_not_change_the_digest():
    digest = digest_notebook(NOTEBOOK)
    assert digest == digest_notebook(f"unrelated = offset = 1\n{NOTEBOOK}")
    assert not digest.unverified_files


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize(
    "old", ["0.5", "2.0", '"b"', "+ 3", "else 4", "(6)", "(7)", "sin", "- 22", "(33)", '"b1" ]']
)
def test_a_change_to_a_referenced_object_changes_the_digest(old, has_source):
    new = old.translate(str.maketrans("234567b", "999999c")).replace("sin", "cos")
    changed = digest_notebook(NOTEBOOK.replace(old, new), has_source)
    assert digest_notebook(NOTEBOOK, has_source).hexdigest != changed.hexdigest


def test_code_without_source_matches_only_within_its_process():
    first, second = (digest_notebook(NOTEBOOK, has_source=False) for _ in range(2))
    assert first.hexdigest == second.hexdigest
    assert first.unverified_files


@pytest.mark.usefixtures("unmodified_files")
@pytest.mark.parametrize("name", MODULES)
def test_the_digest_covers_transitive_and_deferred_imports(name, module_directory, plugin):
    plugin(PLUGIN)
    original = digest_plugin()
    (module_directory / name).write_text(MODULES[name] + "\nEXTRA = 2")
    assert digest_plugin() != original
    assert "user_package" not in sys.modules


@pytest.mark.usefixtures("unmodified_files", "module_directory")
def test_the_digest_covers_an_assigned_module_attribute(plugin):
    plugin(PLUGIN)
    original = digest_plugin()
    sys.modules["user_gains"].GAIN = 2
    assert digest_plugin() != original


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
@pytest.mark.usefixtures("unmodified_files")
def test_the_digest_covers_a_lazy_import(module_directory):
    notebook = "lazy import user_gains\ndef rule(error):\n    return user_gains.GAIN * error\n"
    original = digest_notebook(notebook)
    (module_directory / "user_constants.py").write_text("SCALE = 2")
    assert digest_notebook(notebook) != original


@pytest.mark.skipif(sys.platform != "linux", reason="only forked cell processes inherit loaded modules")
def test_a_module_edited_after_its_import_differs_from_the_reloaded_module(module_directory, plugin):
    plugin(PLUGIN)
    (module_directory / "user_constants.py").write_text("SCALE = 2")
    stale = digest_plugin()
    assert str(module_directory / "user_constants.py") in stale.unverified_files
    assert digest_plugin() == stale
    importlib.reload(sys.modules["user_constants"])
    assert digest_plugin() != stale


def test_a_script_has_the_same_digest_in_every_process(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"{NOTEBOOK}\nfrom dcm.registry import Rule\nfrom dcm.sweeps.code_digest import compute_code_digest\n"
        "print(compute_code_digest([Rule('mine', rule, {})]))"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, script], env=os.environ | {"PYTHONHASHSEED": seed}, text=True
        )
        for seed in "12"
    }
    [output] = outputs
    assert "unverified_files=[]" in output
