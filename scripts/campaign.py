"""Attack the protocol by seeded simulation.

Each seed generates a scenario with 4 to 10 aggregators, up to f of them faulty, any fraction of attacking
workers, replacements and random network faults. It runs on nodes that share no state, with real signatures
and a real chain, and the run directory is audited. A failure prints the command that replays it.
"""

import argparse
import gc
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path

from fault_injection.invariants import InvariantViolation, RunOptions
from fault_injection.protocol_mutations import MUTATIONS, apply_mutation

from dcm.parallel import count_cores

FAMILIES = ("znn", "trust-region", "stream", "federated")
"""Each has a module fault_injection/NAME_family.py, with a function `run_seed(seed, options)`."""


def run_seed(
    seed: int,
    mutation: str | None = None,
    output_directory: Path | None = None,
    *,
    family: str = "znn",
    is_fast: bool = False,
) -> Counter[str] | str:
    """Return the run's event counts, or a description of the failure with the command that replays it."""
    module = import_module(f"fault_injection.{family.replace('-', '_')}_family")
    # The contract would reject a lowered quorum before any fork.
    options = RunOptions(output_directory, is_isolated=not is_fast, has_ledger=not (mutation or is_fast))
    try:
        with apply_mutation(mutation) if mutation else nullcontext():
            return Counter(module.run_seed(seed, options))
    except InvariantViolation as violation:
        failure = str(violation)
    except Exception:
        failure = f"crash: {traceback.format_exc()}"
    flags = f"--family {family} --first {seed} --seeds 1"
    flags += (f" --sabotage {mutation}" if mutation else "") + (" --fast" if is_fast else "")
    return f"{failure}\n  replay: python scripts/campaign.py {flags}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--family", choices=FAMILIES, default="znn", help="the type of scenario")
    parser.add_argument("--seeds", type=int, default=300, help="the number of seeds")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=count_cores(), help="the number of processes")
    parser.add_argument("--sabotage", choices=list(MUTATIONS), help="apply this protocol mutation first")
    parser.add_argument("--fast", action="store_true", help="let the nodes share caches, and use no chain")
    parser.add_argument("--out", type=Path, help="keep the run directory of a single seed")
    options = parser.parse_args()
    if options.out and options.seeds != 1:
        parser.error(f"--out requires --seeds 1, not {options.seeds}")

    totals, failure_count = Counter[str](), 0
    seeds = range(options.first, options.first + options.seeds)
    run_with_options = partial(
        run_seed,
        mutation=options.sabotage,
        output_directory=options.out,
        family=options.family,
        is_fast=options.fast,
    )
    # Without the freeze, each garbage collection would traverse all imported modules.
    with ProcessPoolExecutor(options.jobs, initializer=gc.freeze) as pool:
        for outcome in pool.map(run_with_options, seeds):
            if isinstance(outcome, str):
                failure_count += 1
                print(outcome, flush=True)
            else:
                totals.update(outcome)
    event_counts = ", ".join(f"{count} {event}" for event, count in sorted(totals.items()))
    print(f"{len(seeds)} seeds, {failure_count} violations; {event_counts}")
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main())
