"""The part of a random scenario that all families share: faulty aggregators, replacements, the network."""

import random
from typing import Any, NamedTuple

import fault_injection.message_fuzzing  # noqa: F401 (registers the attack "garble")
from dcm import registry
from dcm.consensus.node_names import name_founding_aggregators, name_successor

NETWORK_DELAY = 0.001
MAX_FAULT_PROBABILITIES = {"loss": 0.35, "reorder": 0.3, "duplicate": 0.3, "corrupt": 0.1, "replay": 0.2}


class RandomScenario(NamedTuple):
    settings: dict[str, Any]
    """The input of `dcm.load`."""
    attacking_workers: set[str]
    faulty_aggregators: set[str]
    restart_probability: float
    """The probability that an aggregator restarts, for each message that it receives."""
    replacement_restart_probability: float
    """What is added to `restart_probability` in the rounds around a replacement."""


def add_consortium_faults(
    rng: random.Random, settings: dict[str, Any], group_count: int, workers: list[str], round_count: int
) -> RandomScenario:
    """Add up to f faulty aggregators, network faults, restarts and replacements to a scenario of any kind."""
    attacks = list(settings.get("attacks", ()))
    attacking_workers = {name for attack in attacks for name in attack["nodes"]}
    aggregators = list(name_founding_aggregators(group_count))
    network = _generate_network(rng, aggregators, round_count)
    max_faulty = (group_count - 1) // 3
    # All twins get the same aggregators as peers, which lets them split the honest nodes.
    twin_side = set(rng.sample(aggregators, group_count // 2))
    faults = [*list_builtin_rules(registry.aggregator_attack), "garble", "equivocate", "twins", "twins"]
    faulty_aggregators = rng.sample(
        aggregators, rng.choice([max_faulty, max_faulty, rng.randint(0, max_faulty)])
    )
    for name in faulty_aggregators:
        if (kind := rng.choice(faults)) == "twins":
            peers = sorted(twin_side - {name}) + [worker for worker in workers if rng.random() < 0.5]
            network["twins"].append({"node": name, "side": peers})
        else:
            attacks.append(generate_attack(rng, kind, name, round_count))

    settings = settings | {
        "signature": "dsa" if rng.random() < 0.03 else "ed25519",
        "attacks": attacks,
        "network": network,
        "replacements": _generate_replacements(rng, aggregators, faulty_aggregators, round_count),
    }
    restart_probabilities = rng.choice([0, 0, 0.002, 0.01]), rng.choice([0, 0.01])
    return RandomScenario(settings, attacking_workers, set(faulty_aggregators), *restart_probabilities)


def _generate_replacements(
    rng: random.Random, aggregators: list[str], faulty_aggregators: list[str], round_count: int
) -> list[dict[str, Any]]:
    """Replace faulty and honest aggregators, and successors. Several replacements may be due at once."""
    replacement_count = min(rng.choice([0, 0, 0, 1, 1, 1, 2, 2, 5]), round_count - 1)
    rounds = sorted(rng.randrange(round_count - replacement_count) for _ in range(replacement_count))
    candidates, replacements = [*aggregators, *faulty_aggregators], []
    for round_number in rounds:
        retired = rng.choice(candidates)
        candidates = [name_successor(name) if name == retired else name for name in candidates]
        replacements.append({"node": retired, "round": round_number})
    return replacements


def list_builtin_rules(rules: registry.RuleRegistry) -> list[str]:
    """Excluding plug-ins makes a seed's scenario independent of what this process has loaded."""
    return sorted(name for name in rules if rules[name].is_builtin)


def generate_attack(rng: random.Random, kind: str, node_name: str, round_count: int) -> dict[str, Any]:
    start = rng.choice([0, 0, rng.randrange(round_count)])
    attack: dict[str, Any] = {"kind": kind, "nodes": [node_name], "start": start}
    if rng.random() < 0.25:
        attack["stop"] = start + rng.randint(1, round_count)
    if kind in ("bias", "noise", "scale", "on-off", "lie"):
        attack["size"] = 10.0 ** rng.choice([-15, -13, -12, -11, -6, 0, 0, 0, 8, 140, 300])
    elif kind == "stealth":  # on both sides of each threshold
        attack["size"] = rng.choice([0.9, 1.0, 2.0, 8.0, 10.0, 16.0, 17.0])
    elif kind == "censor":
        attack["size"] = rng.choice([0.5, 1.0])
    return attack


def _generate_network(rng: random.Random, aggregators: list[str], round_count: int) -> dict[str, Any]:
    jitter = rng.choice([0, NETWORK_DELAY, 5 * NETWORK_DELAY])
    network: dict[str, Any] = {"delay": NETWORK_DELAY, "jitter": jitter}
    for fault, max_probability in MAX_FAULT_PROBABILITIES.items():
        network[fault] = round(rng.uniform(0, max_probability), 3) if rng.random() < 0.4 else 0
    tick = 6 * (NETWORK_DELAY + jitter)
    partitions = []
    for _ in range(rng.choice([0, 1, 1, 2, 3])):
        names = rng.sample(aggregators, len(aggregators))
        timing = {"start": rng.randrange(round_count), "duration": tick * rng.choice([1, 5, 20, 60])}
        if rng.random() < 0.6:
            split_index = rng.randrange(1, len(names))
            sides = [names[:split_index], names[split_index:]]
            partitions.append({"sides": sides, "after": tick * rng.random(), **timing})
            continue
        # The hard case for a view change: only names[0] gets the certificate, and cannot forward it.
        partitions += [
            {**timing, "sides": [[name] for name in names[1:]], "only": ["commit"], "duration": 17 * tick},
            {**timing, "sides": [names[:1], names[1:]], "only": ["decided"], "duration": 40 * tick},
            {**timing, "sides": [names[-1:], names[:-1]], "only": ["report"], "duration": 11 * tick},
        ]
    return network | {"partitions": partitions, "twins": []}
