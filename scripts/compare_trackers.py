"""Compare the mean errors of dcm, Pink and tvopt. The peers are installed apart, in .tools/."""

import argparse
import json
import subprocess
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from benchmarks.peer_environment import BENCHMARK_DIRECTORY, create_environment
from benchmarks.result_rows import format_ratio
from benchmarks.tracking_cases import ARM_CASES, EQUATION_CASES, PERIOD, compute_run_error

import dcm
from dcm.znn.problems.robot.problem import RobotProblem
from dcm.znn.scenario import ZnnScenario

REQUIREMENTS = ("pin-pink==4.4.0", "daqp==0.12.1", "tvopt==0.2.7")
FEASIBLE_CASES = ("loop", "position", "singular")
LIMITED_CASES = ("velocity", "wrist", "reach")
DCM_TUNINGS = [
    {"damping": damping, "error_damping": error_damping, "posture_gain": 1}
    for damping in (1e-4, 1e-3, 1e-2)
    for error_damping in (0, 0.5, 2)
]
ORDERS = (2, 6, 7, 8, 9)


def run_peer(script_name: str, job: Mapping[str, Any]) -> Any:
    command = [create_environment(*REQUIREMENTS), "-I", BENCHMARK_DIRECTORY / script_name]
    return json.loads(subprocess.check_output(list(map(str, command)), input=json.dumps(job).encode()))


def measure_pink_errors(name: str, scenario: dcm.Scenario) -> dict[str, float]:
    """Return the error of each variant with its best tuning for this case, or infinity if all fail."""
    assert isinstance(scenario, ZnnScenario)
    problem = scenario.problem
    assert isinstance(problem, RobotProblem)
    samples = np.array([problem.target.get_sample(index) for index in range(scenario.rounds)])
    job = {
        "urdf": scenario.files[problem.settings.arms[0].urdf].decode(),
        "period": PERIOD,
        "initial": problem.initial.ravel().tolist(),
        "values": samples[:, 0].tolist(),
        "rates": samples[:, 1].tolist(),
        **{key: [getattr(joint, key) for joint in problem.joints] for key in ("lower", "upper", "velocity")},
    }

    def compute_mean_error(trajectory: list[list[float]]) -> float:
        solutions = np.array(trajectory)
        errors = [problem.compute_error(index, q[:, None]) for index, q in enumerate(solutions, 1)]
        return ARM_CASES[name].compute_mean_error(solutions, np.array(errors))

    return {
        variant: min(map(compute_mean_error, filter(None, trajectories)), default=np.inf)
        for variant, trajectories in run_peer("pink_tracker.py", job).items()
    }


def measure_tuned_error(name: str) -> float:
    """Return dcm's error with the best of a few settings for this case, as Pink gets them."""
    case = ARM_CASES[name]
    scenarios = (
        case.build_scenario("znn1", **{f"equation.{key}": value for key, value in tuning.items()})
        for tuning in DCM_TUNINGS
    )
    return min(compute_run_error(case, dcm.run(scenario)) for scenario in scenarios)


def iterate_pink_rows() -> Iterator[list[str]]:
    yield [
        "case",
        "dcm: default",
        "tuned",
        "Pink: default",
        "tuned, feed-forward",
        "tuned, extrapolated",
        "ratio",
    ]
    for name in (*FEASIBLE_CASES, *LIMITED_CASES):
        scenario = ARM_CASES[name].build_scenario("all")
        error = compute_run_error(ARM_CASES[name], dcm.run(scenario))
        peer_errors = measure_pink_errors(name, scenario)
        if name in FEASIBLE_CASES:
            tuned_cell = ""
            ratio = f"feed-forward / default: {peer_errors['rate'] / error:.1e}"
        else:
            tuned_error, best_error = min(error, measure_tuned_error(name)), min(peer_errors.values())
            tuned_cell = f"{tuned_error:.2e}"
            ratio = f"to Pink's best: {error / best_error:.2f} default, {tuned_error / best_error:.2f} tuned"
        cells = [f"{value:.2e}" if value < np.inf else "solver error" for value in peer_errors.values()]
        yield [f"`{name}`", f"{error:.2e}", tuned_cell, *cells, ratio]


def iterate_tvopt_rows() -> Iterator[list[str]]:
    yield [
        "case",
        "dcm",
        "tvopt: order 2",
        "order 6",
        "best order",
        "dcm, `sample_count = 4`",
        "order 6 / dcm",
    ]
    for name in "zhang", "qp":
        case = EQUATION_CASES[name]
        error, order_8_error = (
            compute_run_error(case, dcm.run(case.build_scenario("all", **{"groups.5.sample_count": count})))
            for count in (3, 4)
        )
        job = {"case": name, "orders": ORDERS, "period": PERIOD, "rounds": 1000}
        errors = {
            order: case.compute_mean_error(np.array(trajectory))
            for order, trajectory in zip(ORDERS, run_peer("tvopt_tracker.py", job), strict=True)
        }
        best_order = min(errors, key=errors.__getitem__)
        yield [
            f"`{name}`",
            *(f"{value:.2e}" for value in (error, errors[2], errors[6])),
            f"{errors[best_order]:.2e} (order {best_order})",
            f"{order_8_error:.2e}",
            format_ratio(errors[6] / error),
        ]


if __name__ == "__main__":
    tables = {"pink": iterate_pink_rows, "tvopt": iterate_tvopt_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*", choices=tables, help="default: both")
    for peer in parser.parse_args().peers or tables:
        header = next(rows := tables[peer]())
        print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)
