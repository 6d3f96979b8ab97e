"""The oracle is the signed run of the same scenario, with all its messages and votes."""

import random

import pytest
from fault_injection.random_scenario import generate_attack, list_builtin_rules

import dcm
import dcm.znn  # registers the built-in rules
from dcm.sweeps.direct_run import run_cell_scenario
from tests.support.runs import UNSIGNED

EQUATIONS = [
    {"P": [["3+sin(2*t)", "cos(2*t)"], ["-cos(t)", "3+sin(t)"]], "Q": ["sin(3*t)", "2*cos(t)"]},
    {"P": [["2+j*sin(t)"]], "Q": ["cos(t)"]},
    {"P": [["0.2-t"]], "Q": [1]},  # it turns singular
]
SIMULATED_ATTACKS = {"crash", "equivocate", "impersonate"}


def generate_settings(seed):
    rng = random.Random(seed)
    screen = rng.choice(list_builtin_rules(dcm.screen))
    models = ["znn1", "znn2", "znn3", "znn4", "taylor"]
    groups = [{"model": rng.choice(models), "workers": rng.randint(1, 3)} for _ in range(rng.randint(1, 5))]
    workers = [f"w{g}.{i + 1}" for g, group in enumerate(groups, 1) for i in range(group["workers"])]
    attacks = [
        generate_attack(rng, rng.choice(list_builtin_rules(dcm.attack)), name, 8)
        for name in rng.sample(workers, min(len(workers), rng.randrange(4)))
    ]
    equation = rng.choices(EQUATIONS, [5, 1, 1])[0] | {"noise": rng.choice([0, 0, 1e-3])}
    return {
        "kind": "znn",
        "seed": seed,
        "rounds": 8,
        "period": 0.04,
        "equation": equation,
        "groups": groups,
        "aggregation": {"screen": screen, "max_marks": rng.randint(1, 3)},
        # Without signatures, a forgery has another effect.
        "attacks": [attack for attack in attacks if attack["kind"] != "impersonate"],
    }


def run_to_end(run, settings):
    """Return the result, and everything in it that depends on the scenario alone."""
    try:
        result = run(dcm.load(settings))
    except dcm.Stopped as stopped:
        result = stopped.result
    run_keys = {"run", "signature", "aggregators", "genesis", "head"}
    summary = {key: value for key, value in result.summary.items() if key not in run_keys}
    arrays = {name: array.tobytes() for name, array in result.arrays.items()}
    return result, (summary, repr(result.nodes), arrays)


def check_seed(seed):
    settings = generate_settings(seed)
    result, outcome = run_to_end(run_cell_scenario, settings | UNSIGNED)
    assert outcome == run_to_end(dcm.run, settings | {"signature": "ed25519", "ledger": "none"})[1]
    return result


@pytest.mark.parametrize("seed", range(20))
def test_a_cell_has_the_bytes_of_the_signed_run(seed):
    result = check_seed(seed)
    if not SIMULATED_ATTACKS & {attack.kind for attack in result.scenario.attacks}:
        assert result.summary["head"] == result.summary["genesis"], "the simulator was used"


@pytest.mark.parametrize(
    "faults",
    [
        {"network": {"loss": 0.2}},
        {"joins": [{"group": 1, "round": 2}]},
        {"attacks": [{"kind": "crash", "nodes": ["a1"]}]},
        {"attacks": [{"kind": "crash", "nodes": ["w1.1"], "start": 3, "stop": 5}]},
    ],
    ids=["loss", "join", "aggregator", "worker-crash"],
)
def test_a_cell_in_which_timing_matters_is_simulated(faults):
    groups = [{"model": "znn1", "workers": 2}] * 4
    settings = {"kind": "znn", "rounds": 8, "equation": EQUATIONS[0], "groups": groups} | UNSIGNED | faults
    result, outcome = run_to_end(run_cell_scenario, settings)
    assert result.summary["head"] != result.summary["genesis"]
    assert outcome == run_to_end(dcm.run, settings)[1]
