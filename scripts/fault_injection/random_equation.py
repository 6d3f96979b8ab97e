"""A random `znn` scenario: an equation with a closed form, groups, joins and attacking workers."""

import random
from typing import Any, NamedTuple

import numpy as np

import dcm.znn  # noqa: F401 (registers the built-in rules)
from dcm import registry
from dcm.consensus.node_names import name_worker
from dcm.messages.serialization import Array
from fault_injection.random_scenario import (
    RandomScenario,
    add_consortium_faults,
    generate_attack,
    list_builtin_rules,
)


class SinusoidalMatrix(NamedTuple):
    """mean + amplitude · sin(frequency · t), whose derivative has a closed form."""

    mean: Array
    amplitude: Array
    frequency: float

    def evaluate_with_derivative(self, t: float) -> tuple[Array, Array]:
        phase = self.frequency * t
        return self.mean + self.amplitude * np.sin(phase), self.amplitude * self.frequency * np.cos(phase)

    def to_expressions(self) -> list[list[str]]:
        rows = zip(self.mean.tolist(), self.amplitude.tolist(), strict=True)
        return [
            [f"{mean} + {amplitude}*sin({self.frequency}*t)" for mean, amplitude in zip(*row, strict=True)]
            for row in rows
        ]


class RandomZnnScenario(NamedTuple):
    scenario: RandomScenario
    """Its settings have no [aggregation] table."""
    P: SinusoidalMatrix
    Q: SinusoidalMatrix


def generate_znn_scenario(seed: int, rng: random.Random) -> RandomZnnScenario:
    row_count, column_count = rng.randint(1, 3), rng.randint(1, 2)
    P = generate_matrix(rng, (row_count, row_count), diagonal_offset=7)
    Q = generate_matrix(rng, (row_count, column_count), diagonal_offset=0)
    round_count = rng.choices([rng.randint(3, 8), rng.randint(11, 14), 26], [14, 5, 1])[0]
    group_count = rng.choices(range(4, 11), [8, 4, 4, 3, 1, 1, 1])[0]
    groups: list[dict[str, Any]] = [
        {
            "model": f"znn{rng.randint(1, 4)}",
            "workers": rng.choice([1, 1, 2, 3]),
            "spare_seats": rng.randint(0, 2),
        }
        for _ in range(group_count)
    ]
    joins = [
        {"group": rng.randint(1, group_count), "round": rng.randrange(round_count)}
        for _ in range(rng.randrange(3))
    ]
    workers = [
        name_worker(group, index + 1)
        for group, settings in enumerate(groups, 1)
        for index in range(settings["workers"] + sum(join["group"] == group for join in joins))
    ]

    attacker_fraction = rng.choice([0, 0.2, 0.5, 0.9, 1])
    attacking_workers = [name for name in workers if rng.random() < attacker_fraction]
    attacks = [
        generate_attack(rng, rng.choice(list_builtin_rules(registry.attack)), name, round_count)
        for name in attacking_workers
    ]
    settings = {
        "kind": "znn",
        "name": f"campaign-{seed}",
        "seed": seed,
        "rounds": round_count,
        "period": rng.choice([0.01, 0.035, 0.1]),
        "equation": {"P": P.to_expressions(), "Q": Q.to_expressions(), "noise": rng.choice([0, 0, 0, 1e-3])},
        "groups": groups,
        "joins": joins,
        "attacks": attacks,
    }
    return RandomZnnScenario(add_consortium_faults(rng, settings, group_count, workers, round_count), P, Q)


def generate_matrix(rng: random.Random, shape: tuple[int, int], diagonal_offset: float) -> SinusoidalMatrix:
    def sample_entries() -> Array:
        return np.array([round(rng.uniform(-1, 1), 3) for _ in np.ndindex(shape)]).reshape(shape)

    mean = sample_entries() + diagonal_offset * np.eye(*shape)
    return SinusoidalMatrix(mean, sample_entries(), round(rng.uniform(0.5, 3), 3))
