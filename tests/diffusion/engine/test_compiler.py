import logging
import subprocess
import sys
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pytest

import dcm
from dcm.diffusion.engine.monte_carlo import run_trials
from tests.diffusion.fixtures import UNSIGNED, load_scenario

PLUGIN = """
from typing import NamedTuple
import dcm

class Bounds(NamedTuple):
    lower: float
    upper: float

BOUNDS = Bounds(0.0, {upper})

def get_upper_bound():
    return BOUNDS.upper

@dcm.combine_rule
def saturate(node, inbox):
    node.shared[0] = get_upper_bound()
"""


class Offsets(NamedTuple):
    first: float


OFFSETS = Offsets(1.0)
TABLE = np.array([10.0])


def get_offset():
    return OFFSETS.first + TABLE[0]


def load_short_scenario(combine):
    """The truth is large enough that a constant weight of these tests is below the divergence limit."""
    return load_scenario(attacks=[], data={"truth": [9, 9, 9]}, estimator__combine=combine, rounds=2)


def run_and_get_first_weight(scenario):
    return dcm.run(scenario).nodes[-1]["w_1"]


def run_python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)


def test_each_run_reads_the_current_constants_and_callees(monkeypatch):
    library = ModuleType("user_library")
    library.get_factor = lambda: 1.0

    @dcm.combine_rule
    def constant_offset(node, inbox):
        node.shared[0] = library.get_factor() * get_offset()

    scenario = load_short_scenario("constant-offset")
    assert run_and_get_first_weight(scenario) == 11
    monkeypatch.setitem(globals(), "OFFSETS", Offsets(2.0))
    monkeypatch.setitem(globals(), "TABLE", np.array([20.0]))
    library.get_factor = lambda: -1.0
    assert run_and_get_first_weight(scenario) == -22


def test_redefined_rule_replaces_the_compiled_one():
    def define_rule(weight):
        @dcm.combine_rule
        def redefined(node, inbox):
            node.shared[0] = weight

    define_rule(2.0)
    scenario = load_short_scenario("redefined")
    assert run_and_get_first_weight(scenario) == 2
    define_rule(3.0)
    assert run_and_get_first_weight(scenario) == 3

    @dcm.combine_rule
    def redefined(node, inbox, *, weight=4.0):
        node.shared[0] = weight

    with pytest.raises(dcm.InputError, match=r"'weight' of redefined.*load the scenario again"):
        dcm.run(scenario)


def test_new_process_compiles_the_edited_plugin_and_nothing_else(plugin):
    path = plugin(PLUGIN.format(upper=0.25))
    assert run_and_get_first_weight(load_short_scenario("saturate")) == 0.25
    path.write_text(PLUGIN.format(upper=0.75))
    overrides = UNSIGNED | {"trials": 1, "rounds": 2, "attacks": [], "estimator.combine": "saturate"}
    process = run_python(
        f"import dcm; dcm.load_plugin({str(path)!r});"
        f"print(dcm.run(dcm.load('resilient-diffusion', {overrides})).nodes[-1]['w_1'])"
    )
    assert float(process.stdout) == 0.75
    assert process.stderr.splitlines() == ["compiling the rule saturate; user code is not cached"]
    assert not list(path.parent.rglob("*.nb[ci]"))


def test_signed_run_compiles_a_user_rule_once(plugin, caplog):
    plugin(PLUGIN.format(upper=0.25))
    with caplog.at_level(logging.WARNING):
        dcm.run(load_scenario(attacks=[], estimator__combine="saturate", rounds=4, signed_rounds=2, trials=3))
    assert caplog.text.count("compiling the rule saturate") == 1


def test_rule_that_numba_cannot_compile_raises_input_error(caplog):
    @dcm.combine_rule
    def untyped(node, inbox):
        node.shared[0] = inbox.no_such_field

    with caplog.at_level(logging.WARNING), pytest.raises(dcm.InputError, match=r"untyped.*no_such_field"):
        dcm.run(load_scenario(estimator__combine="untyped"))
    assert "compiling the rule untyped" in caplog.text


def test_index_error_in_a_user_rule_propagates():
    @dcm.combine_rule
    def out_of_bounds(node, inbox):
        node.shared[3] = 0.0

    with pytest.raises(IndexError):
        run_trials(load_short_scenario("out-of-bounds").experiment)


def test_loading_does_not_import_numba_and_a_new_process_compiles_nothing():
    overrides = UNSIGNED | {"trials": 1, "rounds": 50, "signed_rounds": 1}
    expected = dcm.run(dcm.load("resilient-diffusion", overrides)).summary["msd_db"]
    process = run_python(
        f"import sys, dcm; scenario = dcm.load('resilient-diffusion', {overrides});"
        "assert 'numba' not in sys.modules; print(dcm.run(scenario).summary['msd_db'])"
    )
    assert (float(process.stdout), process.stderr) == (expected, "")
