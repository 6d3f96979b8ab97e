"""Run every attack against every screen, and write the table into docs/threat-model.md."""

import argparse
import statistics
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

from markdown_tables import format_markdown_table

import dcm
import dcm.znn
from dcm.sweeps.direct_run import run_cell_scenario

PAGE = Path(__file__).resolve().parent.parent / "docs" / "threat-model.md"
MARKER = "<!-- written by scripts/attack_table.py -->\n"
ATTACK_START = 100
BASE_OVERRIDES = {"signature": "none", "ledger": "none", "rounds": 300, "equation.noise": 1e-3}


def run_cell(attack: str | None, nodes: list[str], screen: str) -> str:
    """One cell: the mean error, attackers silenced, honest workers silenced, and rounds to detection."""
    attacks = [{"kind": attack, "nodes": nodes, "start": ATTACK_START}] if attack else []
    overrides: dict[str, Any] = {**BASE_OVERRIDES, "aggregation.screen": screen, "attacks": attacks}
    if attack == "impersonate":  # the one attack on signatures themselves
        overrides["signature"] = "ed25519"
    try:
        result = run_cell_scenario(dcm.load("paper", overrides))
        error = f"{result.error[ATTACK_START:].mean():.2g}"
    except dcm.Stopped as stop:
        result, error = stop.result, "diverged" if "diverged" in str(stop) else "stopped"
    silenced = {str(node["node"]): node["silenced"] for node in result.nodes if node["silenced"] is not None}
    detection_delays = [
        int(round_number) - ATTACK_START + 1 for name, round_number in silenced.items() if name in nodes
    ]
    detection = f"{statistics.median(detection_delays):g}" if detection_delays else "–"
    return f"{error} / {len(detection_delays)} / {len(silenced) - len(detection_delays)} / {detection}"


def build_table(pool: ProcessPoolExecutor, title: str, attacks: list[str | None], nodes: list[str]) -> str:
    screens = list(dcm.screen)
    cells = [pool.submit(run_cell, attack, nodes, screen) for attack, screen in product(attacks, screens)]
    texts = iter(cell.result() for cell in cells)
    header = ["attack", *(f"`{screen}`" for screen in screens)]
    rows = [[f"`{attack}`" if attack else "no attack", *(next(texts) for _ in screens)] for attack in attacks]
    return f"\n### {title}\n\n{format_markdown_table(header, rows)}"


def list_colluders(count: int) -> list[str]:
    return [f"w{group}.{index}" for group in range(1, 5) for index in range(1, count + 1)]


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    with ProcessPoolExecutor() as pool:
        tables = [
            build_table(
                pool, "One attacker in each group of five (4 in all)", [None, *dcm.attack], list_colluders(1)
            ),
            build_table(
                pool, "Three colluders in each group of five (12 in all)", [*dcm.attack], list_colluders(3)
            ),
            build_table(pool, "One faulty aggregator, a1", [*dcm.aggregator_attack], ["a1"]),
        ]
    PAGE.write_text(PAGE.read_text("utf-8").partition(MARKER)[0] + MARKER + "".join(tables), "utf-8")
