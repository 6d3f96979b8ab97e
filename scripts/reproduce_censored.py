"""Reproduce the censored diffusion paper: four bases on two systems, and then what goes beyond it."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from markdown_tables import format_markdown_table
from matplotlib.figure import Figure
from scipy.stats import norm

import dcm
from dcm.diffusion.engine.trial_inputs import TrialInputGenerator
from dcm.diffusion.scenario import DiffusionScenario

BASES = ("trigonometric", "legendre", "chebyshev", "hermite")
LIMITS = {"in-span": {0: None, 30: -0.5, 50: -0.04}, "loudspeaker": {0: None, 30: -0.04, 50: 0.36}}
"""The lower limit by the percentage that it censors."""
NAMES = {"lms": "DFLMS", "cr-dflaf": "CR-DFLAF"}
COLUMNS = (("lms", 0), ("lms", 30), ("cr-dflaf", 30), ("lms", 50), ("cr-dflaf", 50))
CENSORING_LIMITS: dict[str, dict[str, float | None]] = {
    "left, 30%": {"data.lower": -0.5},
    "left, 50%": {"data.lower": -0.04},
    "right, 30%": {"data.lower": None, "data.upper": 0.45},
    "both, 50%": {"data.lower": -0.63, "data.upper": 0.59},
}
SHORT_RUN = {"rounds": 4000, "trials": 10}
FINAL_ROUND_COUNT = 100  # of a short run, over which the error is averaged
SMOOTHING_WINDOW = 100

Results = dict[tuple[str, str, str, int], dcm.Result]


def load_scenario(overrides: dict[str, Any]) -> DiffusionScenario:
    scenario = dcm.load("censored-diffusion", {"signature": "none", "ledger": "none"} | overrides)
    assert isinstance(scenario, DiffusionScenario)
    return scenario


def run_cell(
    system: str, basis: str, adapt: str, percent: int, trials: int, combine: str = "metropolis"
) -> dcm.Result:
    data = {"data.system": system, "data.lower": LIMITS[system][percent]}
    estimator = {"estimator.basis": basis, "estimator.adapt": adapt, "estimator.combine": combine}
    return dcm.run(load_scenario({**data, **estimator, "trials": trials}))


def compute_mean_decibels(power: Any) -> float:
    return float(10 * np.log10(np.mean(power)))


def tabulate_bases(results: Results, trials: int) -> str:
    rows = []
    for system in LIMITS:
        for basis in BASES:
            rows.append([system, basis])
            for column in COLUMNS:
                cooperative_emse = results[system, basis, *column].summary["emse_db"]
                isolated_result = run_cell(system, basis, *column, trials, "none")
                rows[-1].append(f"{cooperative_emse:.1f} ({isolated_result.summary['emse_db']:.1f})")
    header = [f"{NAMES[adapt]}, {percent}%" for adapt, percent in COLUMNS]
    return format_markdown_table(["system", "basis", *header], rows)


def tabulate_bias() -> str:
    """The error of the weights' mean over time, in which their noise cancels and their bias does not."""
    rows = []
    truth = np.append(0, np.kron([1, 0.6, -0.4, 0.2], [1, 0.5, -0.4, 0.2, 0.1]))
    second_moments = load_scenario({}).experiment.source.moments[0]
    slow_overrides = {"rounds": 160_000, "trials": 1, "data.noise_variance": 0.04}
    slow_overrides["estimator.step"] = 0.05 / np.trace(second_moments)
    for name, limits in CENSORING_LIMITS.items():
        rules = {"estimator.adapt": "lms"}, {"estimator.probit_step": 0.2 / np.trace(second_moments)}
        uncorrected, corrected = (
            dcm.run(load_scenario({**slow_overrides, **limits, **rule})) for rule in rules
        )
        weight_errors = (
            result.steady_estimates[:, : len(truth)] - truth for result in (uncorrected, corrected)
        )
        errors = (
            f"{compute_mean_decibels((error @ second_moments * error).sum(axis=1)):.1f}"
            for error in weight_errors
        )
        rows.append([name, *errors, f"{corrected.summary['sigma']:.3f}"])
    return format_markdown_table(["censoring", "DFLMS", "CR-DFLAF", "its sigma, truly 0.2"], rows)


def compute_cramer_rao_bound(scenario: DiffusionScenario) -> float:
    """The least EMSE, in dB, of an unbiased fit to a left-censored trial, with each node's sigma unknown."""
    experiment = scenario.experiment
    block, source = (
        TrialInputGenerator(experiment, 0).generate_block(experiment.rounds - FINAL_ROUND_COUNT // 2),
        experiment.source,
    )
    information = np.zeros((source.inputs, source.inputs))
    for node, sigma in enumerate(np.sqrt(dict(scenario.data)["noise_variance"])):
        v, a = block.regressors[:, node] / sigma, (source.lower - block.noiseless[:, node]) / sigma
        density, above = norm.pdf(a), norm.sf(a)
        gap = a + np.exp(norm.logpdf(a) - norm.logcdf(a))
        cross = v.T @ (density * (1 + a * gap))
        information += v.T * (above + density * gap) @ v
        information -= np.outer(cross, cross) / np.sum(2 * above + a * density * (1 + a * gap))
    return compute_mean_decibels(np.trace(np.linalg.solve(information, source.moments[0])))


def measure_final_error(overrides: dict[str, Any]) -> float:
    try:
        return compute_mean_decibels(dcm.run(load_scenario(SHORT_RUN | overrides)).error[-FINAL_ROUND_COUNT:])
    except dcm.Stopped:  # the step was too large
        return np.inf


def tabulate_estimators() -> str:
    rows, trace = [], dcm.analyse("censored-diffusion").trace
    for name in ("left, 30%", "left, 50%"):
        limits: dict[str, Any] = CENSORING_LIMITS[name]
        newton = limits | {"estimator.adapt": "tobit-newton"}
        tuned = min(
            measure_final_error(
                limits | {"estimator.step": step / trace, "estimator.probit_step": probit / trace}
            )
            for step in (0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.8)
            for probit in (0.25, 0.5, 1, 2)
        )
        levels = (
            compute_cramer_rao_bound(load_scenario(SHORT_RUN | limits)),
            measure_final_error(newton | {"estimator.sigma": "per-node"}),
            measure_final_error(newton),
        )
        rows.append([name, *(f"{level:.1f}" for level in (*levels, tuned))])
    header = ["Cramér-Rao bound", "tobit-newton, per-node sigma", "common sigma", "CR-DFLAF, best steps"]
    return format_markdown_table(["censoring", *header], rows)


def tabulate_analysis() -> str:
    rows = []
    for basis in BASES:
        analysis = dcm.analyse(load_scenario({"estimator.basis": basis}))
        bounds = (
            f"{bound * analysis.trace:.2f}" for bound in (analysis.mean_bound, analysis.mean_square_bound)
        )
        rows.append([basis, f"{analysis.trace:.3f}", f"{analysis.condition:.3g}", *bounds])
    costs = []
    for adapt in (*NAMES, "tobit-newton"):
        analysis = dcm.analyse(load_scenario({"estimator.adapt": adapt}))
        costs.append([adapt, f"{analysis.multiplications:.0f}", str(analysis.message_length)])
    steps = format_markdown_table(
        ["basis", "tr R", "cond R", "mean bound × tr R", "mean-square bound × tr R"], rows
    )
    return f"{steps}\n{format_markdown_table(['adapt', 'multiplications', 'numbers in a message'], costs)}"


def plot_learning_curves(results: Results, path: Path) -> None:
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    grid = figure.subplots(len(LIMITS), len(BASES), sharex=True, sharey=True)
    colours = "#1a1a1a", "#e69f00", "#56b4e9", "#d55e00", "#0072b2"
    for system, row in zip(LIMITS, grid, strict=True):
        for basis, axes in zip(BASES, row, strict=True):
            for (adapt, percent), colour in zip(COLUMNS, colours, strict=True):
                curve = (
                    results[system, basis, adapt, percent].error.reshape(-1, SMOOTHING_WINDOW).mean(axis=1)
                )
                label = f"{NAMES[adapt]}, {percent}% censored"
                thousands = (np.arange(len(curve)) + 0.5) * SMOOTHING_WINDOW / 1000
                axes.plot(thousands, 10 * np.log10(curve), color=colour, linewidth=1, label=label)
            axes.set_title(f"{system}, {basis}", fontsize="medium")
            axes.grid(alpha=0.25)
        row[0].set_ylabel("EMSE (dB)")
    for axes in grid[-1]:
        axes.set(xlabel="thousand rounds", xlim=(0, None))
    entries = grid[0, 0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=len(COLUMNS), frameon=False, fontsize="small")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/censored"), help="a directory for the results")
    parser.add_argument("--trials", type=int, default=5, help="of each cell in the table of bases")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    cells = [(system, basis, *column) for system in LIMITS for basis in BASES for column in COLUMNS]
    results = {cell: run_cell(*cell, trials=options.trials) for cell in cells}
    plot_learning_curves(results, options.out / "censored-bases.png")
    tables = "\n".join(
        [tabulate_bases(results, options.trials), tabulate_bias(), tabulate_analysis(), tabulate_estimators()]
    )
    (options.out / "tables.md").write_text(tables, "utf-8")
    print(f"{tables}\nwrote the figure and tables.md to {options.out}")
