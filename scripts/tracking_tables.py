"""Print the mean errors of the nonlinear and robot cases. Exit with 1 if any run fails a check.

Each run is signed and audited. Its error must match the reference, no worker may be marked, and no bound
or joint limit may be exceeded.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.tracking_cases import ARM_CASES, EQUATION_CASES, PERIOD, Case, compute_run_error

import dcm
from dcm.znn.problems.robot.problem import RobotProblem
from dcm.znn.scenario import ZnnScenario


def iterate_limit_violations(result: dcm.Result) -> Iterator[str]:
    assert isinstance(result.scenario, ZnnScenario)
    if isinstance(problem := result.scenario.problem, RobotProblem):
        positions = np.hstack([problem.initial, result.solution[:, :, 0].T])
        for joint, values in zip(problem.joints, positions, strict=True):
            if values.min() < joint.lower or values.max() > joint.upper:
                yield f"{joint.name} exceeds a position limit"
            if abs(np.diff(values)).max() > PERIOD * joint.velocity:
                yield f"{joint.name} exceeds its velocity limit"
    elif (box := problem.get_step_box(problem.initial)) and (
        (result.solution < box.lower) | (result.solution > box.upper)
    ).any():
        yield "a variable exceeds a bound"


def run_case(case: Case, model: str, is_signed: bool) -> tuple[float, dict[str, Any], list[str]]:
    """Return the mean error, the summary and the failed checks."""
    overrides = {"signature": "ed25519", "ledger": "embedded"} if is_signed else {}
    with tempfile.TemporaryDirectory() as directory:
        result = dcm.run(
            case.build_scenario(model, **overrides), Path(directory, "run") if is_signed else None
        )
        failures = list(iterate_limit_violations(result))
        if is_signed and ((audit := dcm.audit(Path(directory, "run"))).finding or not audit.complete):
            failures.append(f"the audit failed: {audit.finding}")
    if not case.matches_reference(model, error := compute_run_error(case, result)):
        failures.append(f"the reference error is {case.reference_errors[model]:.2e}, not {error:.2e}")
    failures += [f"{node['node']} was marked" for node in result.nodes if node["marks"]]
    return error, dict(result.summary), failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=[*EQUATION_CASES, *ARM_CASES], metavar="CASE")
    parser.add_argument("--unsigned", action="store_true", help="skip signatures, the ledger and the audit")
    options, all_failures = parser.parse_args(), []
    for cases, keys in (EQUATION_CASES, ()), (ARM_CASES, ("drift", "max_grasp_error")):
        models = list(next(iter(cases.values())).reference_errors)
        header = ["case", *models, *(f"{key} of all" for key in keys)]
        print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for name in filter((options.cases or cases).__contains__, cases):
            cells = [f"`{name}`"]
            for model in models:
                error, summary, failures = run_case(cases[name], model, not options.unsigned)
                cells.append(f"{error:.2e}")
                all_failures += [f"{name} with {model}: {failure}" for failure in failures]
            cells += [f"{summary[key]:.1e}" if key in summary else "" for key in keys]
            print(f"| {' | '.join(cells)} |", flush=True)
    print("", *(all_failures or ["Every run passed its checks."]), sep="\n")
    return int(bool(all_failures))


if __name__ == "__main__":
    sys.exit(main())
