from campaign import run_seed
from fault_injection.stream_family import generate_scenario


def test_no_seed_violates_an_invariant():
    outcomes = [run_seed(seed, family="stream", is_fast=True) for seed in range(5)]
    assert [outcome for outcome in outcomes if isinstance(outcome, str)] == []


def has_collusion(seed):
    settings = generate_scenario(seed)[0].settings
    accomplices = [attack["nodes"] for attack in settings["attacks"] if attack["kind"] == "swap-sample"]
    faults = settings["network"]["source_faults"]
    return any(fault["kind"] == "equivocate" and fault["side"] in accomplices for fault in faults)


def test_results_that_are_not_bound_to_their_sample_get_an_honest_worker_marked():
    seeds = filter(has_collusion, range(300))
    outcomes = (run_seed(seed, "unbound-result", family="stream", is_fast=True) for seed in seeds)
    assert any(str(outcome).startswith("false accusation") for outcome in outcomes)
