"""The DCM paper's comparison, from real runs: DCM against each of its four ZNN models alone.

Prints Markdown tables, and writes them with a figure and DCM's audited run directories into a new directory.
"""

import argparse
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import dcm

MODELS = ("znn1", "znn2", "znn3", "znn4")
SAMPLED_ROUNDS = (65, 160, 232, 340, 412, 519, 592, 697, 771, 800)
PAPER_ERRORS = {"znn1": 2.0074e-2, "znn2": 4.0694e-2, "znn3": 15.4802e-2, "znn4": 15.079e-2, "DCM": 1.3835e-2}
"""The mean errors at those rounds, as the paper's text quotes them from its Table 1."""

INTERPRETATIONS: Mapping[str, Sequence[Mapping[str, Any]]] = {
    "defaults": [{"model": model} for model in MODELS],
    # The paper gives a sampling interval of 0.03 s, but 857 rounds in 30 s are 0.035 s apart.
    "assumed-period": [
        {"model": model, "assumed_period": 0.03} | ({"integral_gain": 0.03} if model == "znn4" else {})
        for model in MODELS
    ],
}
Runs = Mapping[str, dcm.Result]


def run_unsigned(groups: Iterable[Mapping[str, Any]]) -> dcm.Result:
    # Honest workers of a group all send the same step, so one stands for five.
    single_worker_groups = [{**group, "workers": 1} for group in groups]
    return dcm.run(dcm.load("paper", {"groups": single_worker_groups, "signature": "none", "ledger": "none"}))


def run_and_audit(groups: Sequence[Mapping[str, Any]], out: Path) -> dcm.Result:
    result = dcm.run(dcm.load("paper", {"groups": groups}), out)
    audit = dcm.audit(out, expect_head=result.summary["head"])
    if not audit.complete:
        sys.exit(f"{out} failed its audit: {audit.finding}")
    return result


def sample_errors(run: dcm.Result) -> list[float]:
    """The paper's "at 65 rounds" is taken as after 65 rounds, which is our round 64."""
    return [run.error[count - 1] for count in SAMPLED_ROUNDS]


def format_tables(interpretation: str, runs: Runs) -> Iterator[str]:
    sampled = {name: sample_errors(run) for name, run in runs.items()}
    means = {name: float(np.mean(errors)) for name, errors in sampled.items()}
    rows = {
        f"after {count} rounds": [sampled[name][i] for name in runs] for i, count in enumerate(SAMPLED_ROUNDS)
    }
    rows |= {
        "mean of the ten": list(means.values()),
        "**the paper's mean of the ten**": [PAPER_ERRORS[name] for name in runs],
        "MAE, steady state": [run.summary["mae"] for run in runs.values()],
        "RMSE, steady state": [run.summary["rmse"] for run in runs.values()],
        "MAE, all rounds": [run.error.mean() for run in runs.values()],
        "RMSE, all rounds": [np.sqrt(np.mean(run.error**2)) for run in runs.values()],
    }
    yield f"### {interpretation}\n\n| error × 100 | {' | '.join(runs)} |\n|---|{'--:|' * len(runs)}"
    for label, errors in rows.items():
        yield f"| {label} | {' | '.join(f'{100 * error:.3f}' for error in errors)} |"

    def format_claim(text: str, errors: Mapping[str, float], competitors: Iterable[str]) -> str:
        better_models = ", ".join(name for name in competitors if errors[name] <= errors["DCM"])
        return f"- {text}: {f'**fails**, DCM is behind {better_models}' if better_models else 'holds'}."

    yield "\nThe paper's claims:\n"
    yield format_claim("DCM has the smallest mean of the ten", means, MODELS)
    for metric in ("mae", "rmse"):
        values = {name: run.summary[metric] for name, run in runs.items()}
        yield format_claim(
            f"DCM's {metric.upper()} is below those of znn2, znn3 and znn4", values, MODELS[1:]
        )
    yield ""


def plot_comparison(interpretations: Mapping[str, Runs]) -> Figure:
    figure = Figure(figsize=(7, 7))
    top, *panels = figure.subplots(3, sharex=True)
    run = interpretations["defaults"]["DCM"]
    equation = run.scenario.problem.equation  # type: ignore[attr-defined]
    times = run.t + equation.period  # a round yields the solution for the next sample
    truth = np.array([equation.compute_exact_solution(k + 1).ravel() for k in range(len(times))])
    for entry, (i, j) in enumerate(np.ndindex(run.solution.shape[1:])):
        top.plot(times, run.solution[:, i, j], "-", linewidth=2, label=f"X({i + 1},{j + 1})")
        top.plot(times, truth[:, entry], "k--", linewidth=0.7, label="true" if entry == 3 else None)
    top.set(title="DCM's solution against the true one (defaults)", ylabel="entries of X")
    for panel, (interpretation, runs) in zip(panels, interpretations.items(), strict=True):
        for name in MODELS:
            panel.semilogy(times, runs[name].error, label=name)
        panel.semilogy(times, runs["DCM"].error, "k-", label="DCM")
        panel.set(title=f"Error ({interpretation})", ylabel="‖P X − Q‖")
    panels[-1].set(xlabel="t (s)")
    for panel in (top, *panels):
        panel.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/reproduce-dcm"), help="a new directory")
    parser.add_argument("--quick", action="store_true", help="run DCM unsigned too, and audit nothing")
    options = parser.parse_args(arguments)
    try:
        options.out.mkdir(parents=True)
    except OSError as error:
        parser.error(f"{options.out} can't be created: {error.strerror}: name another directory")

    interpretations = {}
    for interpretation, groups in INTERPRETATIONS.items():
        print(f"running {interpretation} ...", file=sys.stderr)
        dcm_result = (
            run_unsigned(groups) if options.quick else run_and_audit(groups, options.out / interpretation)
        )
        interpretations[interpretation] = {group["model"]: run_unsigned([group]) for group in groups} | {
            "DCM": dcm_result
        }
    lines = [
        line
        for interpretation, runs in interpretations.items()
        for line in format_tables(interpretation, runs)
    ]
    lines.append(
        "Nothing was signed or audited." if options.quick else "Both DCM runs are signed, and audit as sound."
    )
    text = "\n".join(lines) + "\n"
    (options.out / "tables.md").write_text(text, encoding="utf-8")
    with dcm.figure_style():
        figure = plot_comparison(interpretations)
        for suffix in ("svg", "pdf"):
            figure.savefig(options.out / f"comparison.{suffix}")
    print(f"{text}\nWritten to {options.out}. docs/reproducing-dcm.md explains the differences.")


if __name__ == "__main__":
    main()
