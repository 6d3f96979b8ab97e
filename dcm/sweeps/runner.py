"""Runs the cells that a sweep directory lacks, and writes the result tables."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from dcm.errors import InputError
from dcm.parallel import count_cores
from dcm.runs.recorder import ProgressCallback
from dcm.storage.atomic_files import write_atomically
from dcm.sweeps.code_digest import compute_code_digest
from dcm.sweeps.dask_executor import DaskExecutor
from dcm.sweeps.journal import Journal
from dcm.sweeps.latex import format_latex_table
from dcm.sweeps.local_executor import LocalExecutor
from dcm.sweeps.manifest import Manifest
from dcm.sweeps.plan import Plan
from dcm.sweeps.results import Sweep
from dcm.sweeps.sweep_directory import RESULTS_FILE, TABLE_FILE, prepare_sweep_directory

MAX_JOBS = 256

type Executor = LocalExecutor | DaskExecutor

logger = logging.getLogger(__name__)


def create_executor(plan: Plan, jobs: int | None, scheduler: str | None) -> Executor:
    if scheduler is not None:
        if jobs is not None:
            raise InputError("--jobs (this machine) and --scheduler (a cluster) are mutually exclusive")
        return DaskExecutor(plan, scheduler)
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"--jobs {jobs}: expected an integer from 1 to {MAX_JOBS}")
    return LocalExecutor(plan, jobs or min(count_cores(), MAX_JOBS))


@contextmanager
def complete_sweep(
    plan: Plan,
    directory: Path,
    executor: Executor,
    progress: ProgressCallback | None,
    on_start: Callable[[], object],
) -> Iterator[Sweep]:
    """Run the missing cells and write the tables. `directory` stays locked until the context exits."""
    code_digest = compute_code_digest(plan.user_rules)
    manifest = Manifest.from_plan(plan, code_digest.hexdigest)
    prepare_sweep_directory(directory, plan, manifest)
    if code_digest.unverified_files:
        logger.warning(
            "only this process can resume the sweep in %s: the source of %s is unavailable, "
            "or was modified after the process started",
            directory,
            ", ".join(code_digest.unverified_files),
        )
    with closing(Journal(directory, plan.cells)) as journal:
        resumed_count = len(journal.cell_results)
        missing_cells = [cell for cell in plan.cells if cell not in journal.cell_results]
        if progress:
            progress(resumed_count, len(plan.cells))
        for cell, result in executor.run_cells(missing_cells, on_start):
            journal.add_result(cell, result)
            if progress:
                progress(len(journal.cell_results), len(plan.cells))

        sweep = Sweep(directory, plan, journal.cell_results, resumed_count)
        write_atomically(directory / RESULTS_FILE, sweep.format_csv())
        write_atomically(directory / TABLE_FILE, format_latex_table(sweep))
        manifest.status, manifest.metrics = "complete", sweep.metrics
        manifest.write_file(directory)
        yield sweep
