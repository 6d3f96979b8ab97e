"""Reproduce the resilient diffusion paper: its two MSD figures, its table of retrains, and all rules."""

import argparse
from pathlib import Path
from typing import Any

from markdown_tables import format_markdown_table
from matplotlib.figure import Figure

import dcm

RULES: dict[str, dict[str, Any]] = {
    "no cooperation": {"combine": "none"},
    "M-DLMS": {"combine": "uniform"},
    "oracle": {"combine": "oracle"},
    "S-DLMS stand-in": {"combine": "s-dlms"},
    "correntropy in adapt": {"combine": "correntropy-adapt"},
    "correntropy in combine": {"combine": "correntropy"},
    "median": {"combine": "median"},
    "trimmed mean": {"combine": "trimmed-mean"},
    "W-SVDD, poll 1": {"combine": "wsvdd"},
    "W-SVDD, poll 1/2": {"combine": "wsvdd", "poll": 1 / 2},
    "W-SVDD, poll 1/3": {"combine": "wsvdd", "poll": 1 / 3},
    "drift-guard": {"combine": "drift-guard"},
}
ATTACKS: dict[str, dict[str, Any]] = {
    "no attack": {"attacks": []},
    "false data": {"attacks.1.kind": "false-data"},
    "false data, redrawn": {"attacks.1.kind": "false-data", "attacks.1.redraw": True},
    "link": {},
    "link, redrawn": {"attacks.1.redraw": True},
}
CURVE_COLOURS = {
    "no cooperation": "0.6",
    "M-DLMS": "0.25",
    "S-DLMS stand-in": "#e69f00",
    "correntropy in adapt": "#cc79a7",
    "W-SVDD, poll 1": "#003f7f",
    "W-SVDD, poll 1/2": "#2b8cd6",
    "W-SVDD, poll 1/3": "#8fd0f5",
    "drift-guard": "#009e73",
}
CONSTANT_ATTACKS = ("false data", "link")
CONVERGED_DB = -25

Results = dict[tuple[str, str], dcm.Result]


def run_case(rule: str, attack: str, trials: int, rounds: int = 2000) -> dcm.Result:
    estimator = {f"estimator.{key}": value for key, value in RULES[rule].items()}
    unsigned = {"signature": "none", "ledger": "none", "trials": trials, "rounds": rounds}
    return dcm.run(dcm.load("resilient-diffusion", unsigned | estimator | ATTACKS[attack]))


def format_convergence_round(result: dcm.Result) -> str:
    below = result.msd_db < CONVERGED_DB
    return str(below.argmax()) if below.any() else "never"


def tabulate_rules(results: Results) -> str:
    rows = [
        [
            rule,
            *(f"{results[rule, attack].summary['msd_db']:+.1f}" for attack in ATTACKS),
            format_convergence_round(results[rule, "no attack"]),
        ]
        for rule in RULES
    ]
    return format_markdown_table(["MSD in dB", *ATTACKS, f"rounds to {CONVERGED_DB} dB, no attack"], rows)


def tabulate_polling(results: Results, trials: int) -> str:
    rows = []
    for attack in CONSTANT_ATTACKS:
        for rule in (rule for rule in RULES if rule.startswith("W-SVDD")):
            result = results[rule, attack]
            retrains = run_case(rule, attack, trials, rounds=1000).summary["retrains"]
            cells = [f"{retrains:.1f}", f"{result.summary['load']:.2f}"]
            cells += [f"{result.summary[key]:+.1f}" for key in ("msd_db", "honest_msd_db")]
            rows.append([attack, rule.split()[-1], *cells, format_convergence_round(result)])
    header = ["attack", "poll", "retrains a node in 1,000 rounds", "load", "MSD", "honest nodes' MSD"]
    return format_markdown_table([*header, f"rounds to {CONVERGED_DB} dB"], rows)


def plot_learning_curves(results: Results, attack: str, path: Path) -> None:
    figure = Figure(figsize=(7.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for rule, colour in CURVE_COLOURS.items():
        axes.plot(results[rule, attack].msd_db, color=colour, linewidth=1.1, label=rule)
    axes.plot(results["M-DLMS", "no attack"].msd_db, "k:", linewidth=1.1, label="M-DLMS, no attack")
    axes.set(title=f"Constant {attack} attack", xlabel="round", ylabel="MSD (dB)", xlim=(0, None))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False, fontsize="small")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=Path("runs/resilient"), help="a directory for the results"
    )
    parser.add_argument("--trials", type=int, default=200)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    results = {(rule, attack): run_case(rule, attack, options.trials) for rule in RULES for attack in ATTACKS}
    for name in CONSTANT_ATTACKS:
        plot_learning_curves(results, name, options.out / f"resilient-{name.replace(' ', '-')}.png")
    tables = f"{tabulate_rules(results)}\n{tabulate_polling(results, options.trials)}"
    (options.out / "tables.md").write_text(tables, "utf-8")
    print(f"{tables}\nwrote the figures and tables.md to {options.out}")
