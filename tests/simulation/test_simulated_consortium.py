"""Isolated nodes, which share no state, compared with the default mode."""

import random
from contextlib import suppress
from enum import Enum

import pytest

import dcm
from dcm.consensus.aggregator import Aggregator
from dcm.messages.node import Publish
from dcm.network.simulator import Simulator
from tests.support.runs import UNSIGNED

AGGREGATOR_FAULTS = ("twins", "partition", "equivocate", "lie", "frame", "censor", "crash", None)
FAULT_RATES = {"loss": 0.1, "jitter": 0.002, "reorder": 0.1, "duplicate": 0.1, "corrupt": 0.05, "replay": 0.1}
PARTITION = {"sides": [["a2"], ["a1", "a3", "a4"]], "start": 2, "duration": 0.08}

# The screen accepts a group's steps for its own aggregator, and rejects them from `stage_limit` on.
INCONSISTENT_SCREEN = """
@dcm.screen
def inconsistent(steps, case, *, stage_limit: int):
    return dcm.Screening(accepted=bool(case.stage < stage_limit))
"""


def sample_common_overrides(rng, seed, aggregator_fault, worker_name):
    network = {key: rate for key, rate in FAULT_RATES.items() if rng.random() < 0.5}
    if aggregator_fault == "twins":
        network["twins"] = [{"node": "a1", "side": ["a2", worker_name]}]
    elif aggregator_fault == "partition":
        network["partitions"] = [PARTITION]
    return {"seed": seed, "signature": rng.choice(["none", "ed25519"]), "ledger": "none", "network": network}


def sample_znn_scenario(seed):
    rng, aggregator_fault = random.Random(seed), AGGREGATOR_FAULTS[seed % len(AGGREGATOR_FAULTS)]
    models = rng.choices(["znn1", "znn2", "znn3", "znn4"], k=rng.choice([4, 5]))
    attacks = [{"kind": "bias", "nodes": ["w2.1", "w3.2"], "start": rng.randrange(4)}]
    if aggregator_fault not in ("twins", "partition", None):
        attacks.append({"kind": aggregator_fault, "nodes": [f"a{rng.randint(1, 4)}"], "start": 2, "stop": 10})
    overrides = {
        "rounds": 16,
        "equation.noise": rng.choice([0.0, 1e-3]),
        "groups": [{"model": model, "workers": 3, "spare_seats": 1} for model in models],
        "aggregation.screen": rng.choice(["verify", "cluster"]),
        "joins": [{"group": rng.randint(1, 4), "round": rng.randrange(6), "workers": 2}],
        "attacks": attacks,
    }
    return dcm.load("paper", overrides | sample_common_overrides(rng, seed, aggregator_fault, "w1.1"))


def sample_diffusion_scenario(seed):
    rng, aggregator_fault = random.Random(seed), ("twins", "partition", None)[seed % 3]
    overrides = {"rounds": 20, "signed_rounds": 12, "trials": 1}
    overrides |= sample_common_overrides(rng, seed, aggregator_fault, "n1")
    return dcm.load("resilient-diffusion", overrides)


def assert_modes_write_equal_tables(scenario, directory):
    shared = dcm.run(scenario, directory / "shared")
    isolated = dcm.run(scenario, directory / "isolated", isolated=True)
    assert isolated.summary["view_changes"] == shared.summary["view_changes"]
    for name in ("rounds.csv", "nodes.csv"):
        assert (isolated.path / name).read_bytes() == (shared.path / name).read_bytes()
    if scenario.signature != "none":
        assert dcm.audit(isolated.path).complete
    return isolated


@pytest.mark.parametrize("seed", range(len(AGGREGATOR_FAULTS)))
def test_isolated_znn_run_equals_the_shared_run(seed, tmp_path):
    result = assert_modes_write_equal_tables(sample_znn_scenario(seed), tmp_path)
    assert any(node["admitted"] is not None for node in result.nodes)


@pytest.mark.parametrize("seed", range(3))
def test_isolated_diffusion_run_equals_the_shared_run(seed, tmp_path):
    assert_modes_write_equal_tables(sample_diffusion_scenario(seed), tmp_path)


@pytest.mark.parametrize(
    ("stage_limit", "expected_error"),
    [
        (1, r"no quorum in round 0.*rejected the report of a\d"),
        (3, r"the recorder rejected round 0, published by a\d"),
    ],
    ids=["peers", "recorder"],
)
def test_only_isolated_nodes_detect_an_invalid_honest_report(stage_limit, expected_error, plugin):
    plugin(INCONSISTENT_SCREEN)
    aggregation = {"screen": "inconsistent", "stage_limit": stage_limit}
    scenario = dcm.load("paper", {**UNSIGNED, "rounds": 3, "aggregation": aggregation})
    assert dcm.run(scenario).summary["status"] == "complete"
    with pytest.raises(dcm.Stopped, match=expected_error):
        dcm.run(scenario, isolated=True)


def find_stateful_objects(root):
    """Return, by id, the objects of dcm classes that are reachable from `root` and can hold a cache."""
    stateful_objects, visited, pending = {}, {}, [root]
    while pending:
        value = pending.pop()
        if id(value) in visited or isinstance(value, type | Enum):
            continue
        visited[id(value)] = value
        if isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list | tuple):
            pending += value
        elif type(value).__module__.startswith("dcm."):
            with suppress(TypeError):  # an object without __dict__ is an immutable value, such as a key
                pending += vars(value).values()
                stateful_objects[id(value)] = value
    return stateful_objects


@pytest.mark.parametrize("sample_scenario", [sample_znn_scenario, sample_diffusion_scenario])
def test_isolated_nodes_and_recorder_share_no_stateful_object(sample_scenario, monkeypatch):
    roots, add_node = [], Simulator.add_node

    def add_tracked_node(self, node, key, codec, *arguments):
        roots.append((node, codec))
        add_node(self, node, key, codec, *arguments)

    monkeypatch.setattr(Simulator, "add_node", add_tracked_node)
    with dcm.deploy(sample_scenario(0)) as deployment:
        deployment.run(isolated=True)
    seen_objects, shared_types = {}, set()
    for root in (*roots, deployment.recorder):
        objects = find_stateful_objects(root)
        shared_types |= {type(objects[key]).__name__ for key in objects.keys() & seen_objects.keys()}
        seen_objects |= objects
    assert {"Round", "Committee", "EnvelopeCodec"} <= {
        type(value).__name__ for value in seen_objects.values()
    }
    # Signature schemes, rosters, registered rules and compiled expressions are immutable.
    assert shared_types <= {
        "ChecksumScheme",
        "Ed25519Scheme",
        "Secp256k1Scheme",
        "WorkerRoster",
        "Rule",
        "ExpressionEvaluator",
        "ExpressionGraph",
    }


class ArchivingNode:
    """A minimal AggregatorNode, which keeps its decisions in memory."""

    def __init__(self, name, create_first_round):
        self.name = name
        self.decisions = []
        self.aggregator = Aggregator(name, create_first_round(), self.decisions.__getitem__)
        self.start, self.tick = self.aggregator.start, self.aggregator.tick

    @property
    def keys(self):
        return self.aggregator.keys

    def receive(self, message):
        actions = self.aggregator.receive(message)
        self.decisions += [action.result.decision for action in actions if isinstance(action, Publish)]
        return actions


@pytest.mark.parametrize("isolated", [False, True])
def test_aggregator_factory_creates_the_aggregator_nodes(isolated):
    joins = [{"group": 2, "round": 1, "workers": 1}]
    overrides = {**UNSIGNED, "rounds": 20, "groups.2.spare_seats": 1, "joins": joins}
    scenario, nodes = dcm.load("paper", overrides | {"network.partitions": [PARTITION]}), []

    def create_node(name, create_first_round):
        nodes.append(ArchivingNode(name, create_first_round))
        return nodes[-1]

    with dcm.deploy(scenario) as deployment:
        result = deployment.run(isolated=isolated, aggregator_factory=create_node)
    assert {node.name: len(node.decisions) for node in nodes} == dict.fromkeys(("a1", "a2", "a3", "a4"), 20)
    assert len({id(node.aggregator.committee) for node in nodes}) == (4 if isolated else 1)
    assert result.nodes == dcm.run(scenario).nodes
