"""Run a scenario live on anvil, and kill -9 aggregators, workers and anvil during the run.

There must be no fork, no honest worker silenced or lost, and every round on the chain exactly once.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from anvil_node import Anvil
from fault_injection.chaos import run_with_kills
from fault_injection.invariants import InvariantViolation

import dcm


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", default="paper")
    parser.add_argument("--kills", type=int, default=20, help="alternately of aggregators and workers")
    parser.add_argument("--outage", type=float, default=4, help="a killed node's maximum downtime in seconds")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    with Anvil() as anvil, tempfile.TemporaryDirectory() as temporary_directory:
        scenario, run_directory = dcm.load(options.scenario), Path(temporary_directory, "run")
        try:
            result, killed_names = run_with_kills(
                anvil, scenario, run_directory, options.kills, options.seed, options.outage
            )
        except InvariantViolation as violation:
            print(violation, file=sys.stderr)
            return 1
    print("killed:", *killed_names)
    print({key: result.summary.get(key) for key in ("rounds", "view_changes", "silenced", "mae")})
    print("no fork, no honest worker silenced or lost, every round on the chain once, and the audit passes")
    return 0


if __name__ == "__main__":
    sys.exit(main())
