"""Run random well-posed equations on nodes that each round differently, and audit them on yet another.

No worker attacks, so a mark, a group without a step, a stopped run or a failed audit is a false verdict.
"""

import argparse
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from rounding_checks.random_equations import KINDS, apply_random_phases, create_equation_table, record_samples
from rounding_checks.simulated_machines import simulate_machines

import dcm
from dcm.znn.equation import build_equation

ROUND_COUNT = 7
"""From round 5 on, znn5 uses its full history."""
SIGNALS = (
    "sin(t)",
    "1e6*(1 - exp(-t/1e6))",
    "1e6*(cosh(t/1e3) - 1)",
    "1e3*(cosh(t + 7) - sinh(t + 7))",
    "1e6*(1 - tanh(t + 7))",
    "sin(1000*exp(t/1000))",
    "abs(sin(t + 1) - sin(1))",
    "1e4*(log(1e4 + t) - log(1e4))",
)


def generate_scenario(
    seed: int, directory: Path, is_complex: bool = False, is_noisy: bool = False
) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    condition, period = 10 ** rng.uniform(0, 8), 10 ** rng.uniform(-3, -1.3)
    # The condition number of a least-squares problem is about condition² · residual: keep that below 1e8 too.
    residual = float(rng.choice([0, min(1, 1e8 / condition**2)]))
    kind, signal = KINDS[seed % len(KINDS)], str(rng.choice(SIGNALS))
    is_amplified, rotation_rate = rng.random() < 0.3, float(rng.choice([0, 1, 1]))
    equation = create_equation_table(kind, condition, rng, signal, residual, is_amplified, rotation_rate)
    if is_complex:
        equation = apply_random_phases(equation, rng)
    if is_noisy:  # far below P's smallest singular value, or its square for a least-squares residual
        equation["measurement_noise"] = 1e-4 / (condition * max(1, condition * residual))
    if rng.random() < 0.25:
        equation["initial"] = equation["truth"]
    if rng.random() < 0.2:
        equation = record_samples(equation, period, ROUND_COUNT, directory / "samples.csv")
    return {
        "kind": "znn",
        "signature": "ed25519",
        "ledger": "none",
        "rounds": ROUND_COUNT,
        "period": period,
        "equation": equation,
        "groups": [{"model": f"znn{number + 1}", "workers": 1} for number in rng.permutation(5)[:2]],
    }


def count_false_verdicts(
    seed: int, use_format_1: bool = False, is_complex: bool = False, is_noisy: bool = False
) -> Counter[str]:
    """Return only the non-zero counts."""
    format_patch = patch(
        "dcm.znn.problems.linear.problem.build_equation",
        lambda settings, period, files, *_: build_equation(settings, period, files, 1),
    )
    with tempfile.TemporaryDirectory() as directory, format_patch if use_format_1 else nullcontext():
        scenario = generate_scenario(seed, Path(directory), is_complex, is_noisy)
        output_directory = Path(directory) / "run"
        counts: Counter[str] = Counter()
        with simulate_machines(np.random.default_rng([seed, 1])):
            try:
                result = dcm.run(scenario, output_directory, threads=1, isolated=True)
            except dcm.Stopped as error:
                result, counts["stopped runs"] = error.result, 1
            counts["failed audits"] = int(not dcm.audit(output_directory, threads=1).sound)
    counts["marks"] = sum(int(node["marks"] or 0) for node in result.nodes)
    counts["missing steps"] = int(np.count_nonzero(result.weights == 0))
    return +counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="the number of equations")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, help="the number of processes (default: one per core)")
    parser.add_argument("--format-1", action="store_true", help="use the forms and tolerances of format 1")
    parser.add_argument("--complex", action="store_true", help="use complex equations")
    parser.add_argument("--measurement-noise", action="store_true", help="add noise to the samples")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.count)
    totals = Counter(dict.fromkeys(("marks", "failed audits", "missing steps", "stopped runs"), 0))
    with ProcessPoolExecutor(arguments.jobs) as executor:
        outcomes = executor.map(
            partial(
                count_false_verdicts,
                use_format_1=arguments.format_1,
                is_complex=arguments.complex,
                is_noisy=arguments.measurement_noise,
            ),
            seeds,
        )
        for seed, counts in zip(seeds, outcomes, strict=True):
            totals.update(counts)
            if counts:
                print(f"seed {seed}: {dict(counts)}", flush=True)
    print(f"{len(seeds)} equations:", ", ".join(f"{count} {name}" for name, count in totals.items()))
    return int(totals.total() > 0)


if __name__ == "__main__":
    sys.exit(main())
