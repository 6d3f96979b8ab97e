"""Fit the hourly rain of Brittany's weather stations in January 2014, with and without attackers.

The data are Météo-France's (Etalab Open Licence), as published in bgirault-usc/Molene-Dataset. The directory
holds its weather_stations.csv, and rain_mm.csv with a column `date` and a column a station.
"""

import argparse
from pathlib import Path
from typing import Any

from markdown_tables import format_markdown_table

import dcm

ATTACKER_COUNT = 3
SEED_COUNT = 5


def load_rain_scenario(data_directory: Path) -> dcm.Scenario:
    data = {"layout": "wide", "time": "date", "lags": [1, 2], "neighbour_lags": [1], "lower": 0}
    return dcm.load(
        {
            "kind": "diffusion",
            "signature": "none",
            "ledger": "none",
            "topology": {"shape": "nearest", "coordinates": data_directory / "weather_stations.csv"},
            "data": {"file": data_directory / "rain_mm.csv", **data},
        }
    )


def format_worst_gap(scenario: dcm.Scenario, combine: str, attacks: list[dict[str, Any]]) -> str:
    """The largest prediction gap of any honest station, over several seeds."""
    changes = [{"estimator.combine": combine, "attacks": attacks, "seed": seed} for seed in range(SEED_COUNT)]
    try:
        results = [dcm.run(dcm.load(scenario, overrides)) for overrides in changes]
    except dcm.Stopped:
        return "diverges"
    return f"{max(result.summary['prediction_gap'] for result in results):.3g}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    scenario = load_rain_scenario(parser.parse_args().directory)
    result = dcm.run(scenario)
    fit_table = scenario.tabulate_summary(result.summary)
    assert fit_table
    print(format_markdown_table(fit_table.header, fit_table.rows))
    print(f"after {result.summary['passes']} passes, {result.summary['verdict']}\n")

    stations = [node["node"] for node in result.nodes if node["role"] == "worker"]
    shared_settings = {"size": result.summary["batch"]["sigma"], "collude": True}
    cases: dict[str, list[dict[str, Any]]] = {
        "none": [],
        **{kind: [{"kind": kind, **shared_settings}] for kind in ("false-data", "link", "stealth")},
        "overconfident": [{"kind": "overconfident"}],
    }
    rows = []
    for name, kinds in cases.items():
        attacks = [kind | {"nodes": stations, "count": ATTACKER_COUNT} for kind in kinds]
        rows.append(
            [name, *(format_worst_gap(scenario, rule, attacks) for rule in ("metropolis", "robust-pool"))]
        )
    print(format_markdown_table(["attack", "metropolis", "robust-pool"], rows))
