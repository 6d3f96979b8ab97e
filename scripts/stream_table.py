"""Print the table of docs/streams.md: the paper's equation as a stream from which samples are missing."""

from collections.abc import Sequence

import numpy as np
from markdown_tables import format_markdown_table

import dcm
from dcm.numerics.array_types import FloatArray

PERIOD, SAMPLE_COUNT = 0.035, 857


def compute_matrices(t: float) -> dict[str, FloatArray]:
    return {
        "P": np.array([[3 + np.sin(2 * t), np.cos(2 * t)], [-np.cos(t), 3 + np.sin(t)]]),
        "Q": np.array([[np.sin(3 * t), np.cos(2 * t)], [2 * np.cos(t), np.sin(2 * t) + 1]]),
    }


def measure_errors(times: Sequence[float], models: Sequence[str]) -> tuple[float, float, float]:
    """Return the mean steady-state error one period after each sample, and the summary's two means."""
    scenario = {
        "kind": "znn",
        "signature": "none",
        "ledger": "none",
        "period": PERIOD,
        "stream": {"shapes": {"P": [2, 2], "Q": [2, 2]}},
        "groups": [{"model": model, "workers": 1} for model in models],
    }
    result = dcm.run(scenario, input=({"t": t, **compute_matrices(t)} for t in times))
    predicted = map(compute_matrices, result.t + PERIOD)
    errors = [
        np.linalg.norm(truth["P"] @ X - truth["Q"])
        for truth, X in zip(predicted, result.solution, strict=True)
    ]
    mae = result.summary["mae"]
    return float(np.mean(errors[len(errors) // 10 :])), result.summary.get("on_time_mae", mae), mae


def main() -> None:
    rows = []
    for missing_fraction in 0, 0.05, 0.3:
        is_kept = np.random.default_rng(0).random(SAMPLE_COUNT) >= missing_fraction
        times = (PERIOD * np.flatnonzero(is_kept)).tolist()
        errors = [*measure_errors(times, ["znn1", "znn2", "znn3", "znn4"]), *measure_errors(times, ["znn5"])]
        rows.append([f"{missing_fraction:.0%}", *(f"{error:.2g}" for error in errors)])
    header = ["samples missing", "`znn1` to `znn4`", "`on_time_mae`", "`mae`"]
    header += ["`znn5`", *header[2:]]
    print(format_markdown_table(header, rows), end="")


if __name__ == "__main__":
    main()
