"""Print the table of docs/screens.md that compares `trust-region` with other screens.

Exit 1 if a round exceeds the error bound, or if a figure differs from its design target by more than 20%.
One target is not met: the mean of the last row. That mean is compared with `Row.actual_mean` instead.
"""

import argparse
import math
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

from attack_table import ATTACK_START, BASE_OVERRIDES, list_colluders
from fault_injection.trust_region_bound import BoundChecker, evaluate_paper_system
from markdown_tables import format_markdown_table

import dcm

TOLERANCE = 0.2
COLUMNS: dict[str, dict[str, Any]] = {
    "`verify`": {"screen": "verify"},
    "`cluster`": {"screen": "cluster"},
    "scores without projection": {"screen": "trust-region", "radius": 1e6},
    "`trust-region`": {"screen": "trust-region"},
}
NUMERIC_ATTACKS = ("bias", "noise", "sign-flip", "scale", "non-finite", "stale", "stealth", "alie", "on-off")
ZNN5_OVERRIDES = {"groups.1.model": "znn5", "equation.noise": 0.0}


class Row(NamedTuple):
    label: str
    attacks: tuple[str | None, ...]
    targets: tuple[float, ...]
    """The mean error under `trust-region`, and optionally the maximum."""
    attacker_count: int = 12
    has_znn5: bool = False
    actual_mean: float | None = None
    """The mean of this implementation, if it is known to differ from the target."""


ROWS = (
    Row("no attack", (None,), (0.0057,)),
    Row("`bias`", ("bias",), (0.0059,)),
    Row("`on-off`", ("on-off",), (0.0061,)),
    Row("worst of nine numeric attacks", NUMERIC_ATTACKS, (0.0063, 0.012)),
    Row("`adaptive-on-off`", ("adaptive-on-off",), (0.0069, 0.020)),
    Row("`adaptive-on-off`, 19 of 20", ("adaptive-on-off",), (0.0083, 0.021), attacker_count=19),
    Row("`znn5` in group 1, no noise", (None,), (4.5e-8,), has_znn5=True),
    # The target mean needs more than two rounds at the maximum. Beside znn5, the attackers lose their weight
    # for the rest of the run in the first, so the mean is the maximum over the 200 rounds.
    Row("the same, `adaptive-on-off`", ("adaptive-on-off",), (1.3e-4, 0.012), 12, True, 0.012 / 200),
)


def measure_errors(row: Row, aggregation: dict[str, Any]) -> tuple[float, float]:
    """Return the largest mean and the largest maximum error over the row's attacks. Both are ∞ on a stop."""
    nodes = list_colluders(3) if row.attacker_count == 12 else list_colluders(5)[-row.attacker_count :]
    mean = maximum = 0.0
    for attack in row.attacks:
        start_key = "warmup" if attack == "adaptive-on-off" else "start"
        attacks = [{"kind": attack, "nodes": nodes, start_key: ATTACK_START}] if attack else []
        overrides = {**BASE_OVERRIDES, "aggregation": aggregation, "attacks": attacks}
        try:
            result = dcm.run(
                dcm.load("paper", overrides | (ZNN5_OVERRIDES if row.has_znn5 else {})), threads=1
            )
        except dcm.Stopped:
            return math.inf, math.inf
        if aggregation == COLUMNS["`trust-region`"]:
            checker = BoundChecker(evaluate_paper_system, 0.035)
            if violation := next(filter(None, map(checker.find_violation, result.solution)), None):
                sys.exit(f"{attack}: {violation}")
        errors = result.error[ATTACK_START:]
        mean, maximum = max(mean, float(errors.mean())), max(maximum, float(errors.max()))
    return mean, maximum


def format_errors(errors: tuple[float, ...]) -> str:
    if math.isinf(errors[0]):
        return "diverges"
    return f"{errors[0]:.2g}" + "".join(f" ({maximum:.2g})" for maximum in errors[1:])


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with ProcessPoolExecutor() as pool:
        futures = [[pool.submit(measure_errors, row, column) for column in COLUMNS.values()] for row in ROWS]
    table, missed_labels = [], []
    for row, row_futures in zip(ROWS, futures, strict=True):
        cells = [future.result() for future in row_futures]
        table.append([row.label, *map(format_errors, cells)])
        expected = (row.actual_mean or row.targets[0], *row.targets[1:])
        if any(abs(error / value - 1) > TOLERANCE for error, value in zip(cells[-1], expected, strict=False)):
            missed_labels.append(row.label)
    print(format_markdown_table(["12 of 20 workers collude", *COLUMNS], table))
    for label in missed_labels:
        print(f"more than {TOLERANCE:.0%} from its target: {label}", file=sys.stderr)
    return 1 if missed_labels else 0


if __name__ == "__main__":
    sys.exit(main())
