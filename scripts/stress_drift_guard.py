"""Compare drift-guard with the oracle, which is told who attacks, and print the gaps as a Markdown table."""

import argparse
from typing import Any

import numpy as np

import dcm

Overrides = dict[str, Any]

BUILTIN = dcm.load("resilient-diffusion").table
RANDOM_ATTACKERS: Overrides = {"nodes": [2, 3, 6, 8, 13], "count": 3}
COLLUDERS: Overrides = {"nodes": [2, 3, 13], "collude": True}
RAMP: Overrides = {"start": 500, "ramp": 1500}
PAPER_ATTACKS: dict[str, Overrides] = {
    "false data, constant": {"kind": "false-data"},
    "false data, redrawn": {"kind": "false-data", "redraw": True},
    "link, constant": {"kind": "link"},
    "link, redrawn": {"kind": "link", "redraw": True},
}


def override_attacks(*attacks: Overrides) -> Overrides:
    return {"attacks": list(attacks)}


def scale_problem(scale: float, kind: str, variance: float) -> Overrides:
    """The same problem in other units."""
    data = BUILTIN["data"]
    return override_attacks({**RANDOM_ATTACKERS, "kind": kind, "variance": variance * scale**2}) | {
        "data.truth": np.multiply(data["truth"], scale).tolist(),
        "data.noise_variance": np.multiply(data["noise_variance"], scale**2).tolist(),
    }


def build_sparse_case(shape: str, nodes: int, *attacks: Overrides, spread: float = 0.0) -> Overrides:
    """One cluster, in which every eighth node attacks."""
    topology = {"shape": shape, "nodes": nodes} | ({"seed": nodes} if shape == "geometric" else {})
    attackers = {"nodes": list(range(4, nodes + 1, 8)), "collude": True}
    return override_attacks(*(attackers | attack for attack in attacks)) | {
        "topology": topology,
        "data": {"spread": spread},
    }


STEALTH: Overrides = {"kind": "stealth", "size": 0.002}
NOISE: Overrides = {"kind": "link", "variance": 2e-5, "redraw": True, "collude": False}
BIAS: Overrides = {"kind": "link", "size": 0.005}

STANDARD_CASES: dict[str, Overrides] = {
    "no attack": override_attacks(),
    **{name: override_attacks(RANDOM_ATTACKERS | attack) for name, attack in PAPER_ATTACKS.items()},
    "false data, ramp to norm 1": override_attacks(
        {**RANDOM_ATTACKERS, **RAMP, "kind": "false-data", "size": 1.0}
    ),
    "link, ramp to norm 0.05": override_attacks({**RANDOM_ATTACKERS, **RAMP, "kind": "link", "size": 0.05}),
    "colluders, false data": override_attacks({**COLLUDERS, "kind": "false-data"}),
    "colluders, link": override_attacks({**COLLUDERS, "kind": "link"}),
    "colluders, stealth of norm 0.005": override_attacks({**COLLUDERS, "kind": "stealth", "size": 0.005}),
    **{f"false data, data × {scale:g}": scale_problem(scale, "false-data", 3.0) for scale in (0.01, 100.0)},
    **{f"link, data × {scale:g}": scale_problem(scale, "link", 0.5) for scale in (0.01, 100.0)},
    **{
        f"{name}, 10% loss": override_attacks(RANDOM_ATTACKERS | attack) | {"network.loss": 0.1}
        for name, attack in PAPER_ATTACKS.items()
    },
    "NaN and infinite messages": override_attacks({**RANDOM_ATTACKERS, "kind": "non-finite"}),
    "messages of norm 1e90": override_attacks({**RANDOM_ATTACKERS, "kind": "link", "size": 1e90}),
    "messages of norm 1e300": override_attacks({**RANDOM_ATTACKERS, "kind": "link", "size": 1e300}),
    "ring of 5, no attack": build_sparse_case("ring", 5),
    "ring of 24, no attack": build_sparse_case("ring", 24),
    "geometric 50, no attack": build_sparse_case("geometric", 50),
    "geometric 100, no attack": build_sparse_case("geometric", 100),
}
SMALL_ATTACK_CASES: dict[str, Overrides] = {
    "colluders, false data of norm 0.1": override_attacks({**COLLUDERS, "kind": "false-data", "size": 0.1}),
    "colluders, link of norm 0.005": override_attacks(COLLUDERS | BIAS),
    "colluders, stealth of norm 0.002": override_attacks(COLLUDERS | STEALTH),
}
HARD_CASES: dict[str, Overrides] = {
    "colluders, stealth with noise": override_attacks(COLLUDERS | STEALTH, COLLUDERS | NOISE),
    **{
        f"{shape} {nodes}, {name}": build_sparse_case(shape, nodes, *attacks)
        for shape, nodes in (("ring", 24), ("geometric", 50), ("geometric", 100))
        for name, attacks in {
            "link of norm 0.005": [BIAS],
            "stealth": [STEALTH],
            "stealth with noise": [STEALTH, NOISE],
        }.items()
    },
    "optima 0.3 apart": override_attacks() | {"data.spread": 0.3},
    "optima 0.3 apart, link": {"data.spread": 0.3},
    "geometric 50, optima 0.3 apart": build_sparse_case("geometric", 50, spread=0.3),
}


def measure_msd(case: Overrides, combine: str, trials: int, seed: int) -> float:
    unsigned = {"signature": "none", "ledger": "none", "signed_rounds": 0, "trials": trials, "seed": seed}
    scenario = dcm.load("resilient-diffusion", {**unsigned, **case, "estimator.combine": combine})
    return float(dcm.run(scenario).summary["msd_db"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--seed", type=int, default=7)
    options = parser.parse_args()
    print("| case | oracle | `drift-guard` | gap |\n|---|---|---|---|")
    for name, case in (STANDARD_CASES | SMALL_ATTACK_CASES | HARD_CASES).items():
        oracle, guard = (
            measure_msd(case, rule, options.trials, options.seed) for rule in ("oracle", "drift-guard")
        )
        print(f"| {name} | {oracle:.1f} | {guard:.1f} | {guard - oracle:+.1f} |", flush=True)
