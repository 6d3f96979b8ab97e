"""`dcm.reproduce`: replays a run, a sweep or one cell from its directory, and compares the results."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from dcm.errors import InputError
from dcm.runs.recorder import ProgressCallback
from dcm.scenarios.loading import MAX_DATA_BYTES
from dcm.storage.format_1 import get_csv_formatter
from dcm.storage.run_directory import SUMMARY_FILE, AuditFinding, RunDirectory
from dcm.storage.table_comparison import compare_cells
from dcm.sweeps import format_1
from dcm.sweeps.cell import CellResult
from dcm.sweeps.csv_reader import CompleteRowReader
from dcm.sweeps.latex import format_latex_table
from dcm.sweeps.manifest import MANIFEST_FILE
from dcm.sweeps.plan import Plan
from dcm.sweeps.reproduction_result import Reproduction as Reproduction
from dcm.sweeps.results import Sweep, build_result_row
from dcm.sweeps.run_replay import replay_run
from dcm.sweeps.runner import create_executor
from dcm.sweeps.sweep_directory import RESULTS_FILE, TABLE_FILE, SweepDirectory


def reproduce(
    path: str | Path,
    *,
    cell: int | None = None,
    tolerance: float = 0.0,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
) -> Reproduction:
    """Replay a run or sweep directory without modifying it. `cell` selects one row of results.csv.

    Two numbers match if |a − b| ≤ tolerance · max(1, |a|, |b|). Another machine may need about 1e-6.
    """
    if not 0 <= tolerance < 1:
        raise InputError(f"--tolerance {tolerance}: expected at least 0 and less than 1")
    path, reproduction = Path(path), Reproduction(tolerance)
    try:
        if os.path.lexists(path / MANIFEST_FILE):
            _reproduce_sweep(SweepDirectory(path), reproduction, cell, jobs, scheduler, progress)
        elif not os.path.lexists(path / SUMMARY_FILE):
            raise InputError(
                f"{path} is not a run or sweep: it has neither {SUMMARY_FILE} nor {MANIFEST_FILE}"
            )
        elif (cell, jobs, scheduler) != (None, None, None):
            raise InputError(f"{path} is a run: --cell, --jobs and --scheduler apply only to sweeps")
        else:
            replay_run(RunDirectory(path), reproduction, progress)
    except Exception as error:
        if not reproduction:  # an error does not undo the differences that were found before it
            reproduction.notes.append(f"The comparison ended early: {type(error).__name__}: {error}")
        elif isinstance(error, AuditFinding):
            raise InputError(f"{path / error.file}: {error.detail}") from None
        else:
            raise
    return reproduction


def _reproduce_sweep(
    directory: SweepDirectory,
    reproduction: Reproduction,
    selected_cell: int | None,
    jobs: int | None,
    scheduler: str | None,
    progress: ProgressCallback | None,
) -> None:
    if directory.manifest.status != "complete":
        format_1.check_resumable(directory.path, directory.manifest)
        raise InputError(f"the sweep in {directory.path} is unfinished: repeat its command to finish it")
    plan = directory.load_plan()
    if selected_cell is not None and selected_cell not in plan.cells:
        raise InputError(f"--cell {selected_cell}: the sweep has the cells 1 to {len(plan.cells)}")
    with directory.open_file(RESULTS_FILE) as file:
        reader = CompleteRowReader(RESULTS_FILE, file)
        header, *rows = list(reader) or [[]]
    if reader.is_truncated:
        reproduction.add_difference(f"{RESULTS_FILE}: its last row is incomplete, and was not read")
    for defect in _find_table_defects(header, rows, len(plan.cells)):
        reproduction.add_difference(defect)
    # Rows are matched by cell number, because a spreadsheet may have sorted them.
    stored_rows = {row[0]: dict(zip(header, row, strict=False)) for row in rows if row}

    cells, cell_results = plan.cells if selected_cell is None else [selected_cell], {}
    with closing(create_executor(plan, jobs, scheduler)) as executor:
        for cell, result in executor.run_cells(cells):
            cell_results[cell] = format_1.convert_cell_result(result, plan.stored_format)
            if progress:
                progress(len(cell_results), len(cells))
    unreplayed_cells = []
    for cell in cells:
        result, stored_row = cell_results[cell], stored_rows.get(str(cell), {})
        if result.is_retryable and stored_row.get("status") == "ok":
            unreplayed_cells.append(cell)  # a failure of this machine is not a difference
        else:
            _compare_cell(plan, cell, result, stored_row, reproduction)
    for cell in unreplayed_cells[:1]:
        raise InputError(f"cell {cell} could not be replayed: {cell_results[cell].reason}")

    if selected_cell is not None or reproduction.largest or not reproduction:
        reproduction.notes.append(f"{TABLE_FILE} is compared only when every cell is replayed and identical.")
        return
    replayed_table = format_latex_table(Sweep(directory.path, plan, cell_results))
    if directory.read_file(TABLE_FILE, MAX_DATA_BYTES) != replayed_table:
        reproduction.add_difference(f"{TABLE_FILE}: it differs from the table of the replayed cells")


def _find_table_defects(
    header: Sequence[str], rows: Sequence[Sequence[str]], cell_count: int
) -> Iterator[str]:
    if len(rows) != cell_count:
        yield f"{RESULTS_FILE}: it has {len(rows)} rows, and the sweep has {cell_count} cells"
    # CSV readers differ in how they resolve duplicate names and rows of the wrong length.
    for name_type, names in (("column", header), ("cell", [row[0] for row in rows if row])):
        if duplicates := [name for name, count in Counter(names).items() if count > 1]:
            yield f"{RESULTS_FILE}: duplicate {name_type} {duplicates[0]!r:.60}"
    for row_number, row in enumerate(rows, 2):
        if row and len(row) != len(header):
            yield f"{RESULTS_FILE}, row {row_number}: it has {len(row)} values for {len(header)} columns"
            break


def _compare_cell(
    plan: Plan, cell: int, result: CellResult, stored_row: dict[str, str], reproduction: Reproduction
) -> None:
    location = f"{RESULTS_FILE}, cell {cell}"
    if not stored_row:
        reproduction.add_difference(f"{location}: only the replay has it")
        return
    row = build_result_row(plan, cell, result, result.metrics)
    format_value = get_csv_formatter(plan.stored_format)
    replayed_row = {format_value(column): format_value(value) for column, value in row.items()}
    # A warning's sentence may contain a rounded number, so only its presence is compared.
    stored_row, replayed_row = (
        {**values, "warning": "a warning" if values.get("warning") else ""}
        for values in (stored_row, replayed_row)
    )
    # A failure's reason may contain a path or a memory address.
    columns = [column for column in replayed_row | stored_row if column != "reason"]
    stored_values = [stored_row.get(column, "") for column in columns]
    replayed_values = [replayed_row.get(column, "") for column in columns]
    reproduction.add_comparisons(location, compare_cells(columns, stored_values, replayed_values))
