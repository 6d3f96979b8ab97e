import json
import subprocess
import sys
from pathlib import Path

import pytest
from campaign import run_seed
from fault_injection.invariants import RunOptions, run_and_check
from fault_injection.random_scenario import RandomScenario
from fault_injection.znn_family import generate_scenario

from dcm.consensus.node_names import name_founding_aggregators

REPOSITORY_ROOT = Path(__file__).parents[2]
FULL_SEED_COUNT = 10
SEED_COUNT = 80


@pytest.mark.parametrize("first_seed", range(0, SEED_COUNT, 10))
def test_no_seed_violates_an_invariant(first_seed):
    outcomes = [
        run_seed(seed, is_fast=seed >= FULL_SEED_COUNT) for seed in range(first_seed, first_seed + 10)
    ]
    assert [outcome for outcome in outcomes if isinstance(outcome, str)] == []


def run_stored_scenario(name):
    fields = json.loads(Path(__file__).with_name("stalled_scenarios.json").read_text())[name]
    fields["attacking_workers"] = set(fields["attacking_workers"])
    scenario = RandomScenario(**fields)
    return run_and_check(scenario, RunOptions(is_isolated=False, has_ledger=False), lambda round_result: None)


def test_a_round_ends_once_a_restart_loop_does():
    """Ten aggregators restart about every second tick, which is below the view's timeout."""
    assert run_stored_scenario("restart-loop")["restarts"] > 500


def test_a_restarted_successor_catches_up_after_every_founder_has_retired():
    assert run_stored_scenario("retired-founders")["replacements"] == 5


def test_the_tested_seeds_cover_every_committee_size_attack_and_screen():
    scenarios = [generate_scenario(seed).scenario.settings for seed in range(SEED_COUNT)]
    aggregators = name_founding_aggregators(10)
    attack_types = {
        (attack["nodes"][0] in aggregators, attack["kind"])
        for scenario in scenarios
        for attack in scenario["attacks"]
    }
    assert {len(scenario["groups"]) for scenario in scenarios} == set(range(4, 11))
    assert len(attack_types) >= 12 + 5
    assert len({scenario["aggregation"]["screen"] for scenario in scenarios}) >= 7
    assert sum(bool(scenario["network"]["twins"]) for scenario in scenarios) > 12
    assert {len(scenario["replacements"]) for scenario in scenarios} >= {0, 1, 2, 5}


@pytest.mark.parametrize(
    ("mutation", "violation"),
    [("low-quorum", "fork"), ("forgetful-view-change", "fork"), ("retired-vote", "certificate")],
)
def test_a_protocol_mutation_causes_a_violation_that_the_printed_command_replays(mutation, violation):
    outcomes = (run_seed(seed, mutation, is_fast=True) for seed in range(SEED_COUNT))
    failure = next(
        outcome for outcome in outcomes if isinstance(outcome, str) and outcome.startswith(violation)
    )
    arguments = failure.partition("replay: python ")[2].split()
    replay = subprocess.run(
        [sys.executable, *arguments], cwd=REPOSITORY_ROOT, capture_output=True, text=True, check=False
    )
    assert (replay.returncode, replay.stdout[: len(failure)]) == (1, failure)
