"""Replays a run, and compares each row as it is produced. The replay ends where the stored run ended."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from dcm.consensus.round import RoundResult
from dcm.errors import InputError
from dcm.runs.format_1 import omit_later_fields
from dcm.runs.recorder import ProgressCallback
from dcm.runs.result import Result, Stopped
from dcm.runs.summary import COMPLETE, STOPPED, UNFINISHED, read_summary
from dcm.scenarios.loading import build_scenario, read_source
from dcm.simulation.recorded_stream import RecordedStream
from dcm.simulation.run import Deployment
from dcm.storage.format_1 import get_csv_formatter
from dcm.storage.formatting import CsvValue
from dcm.storage.run_directory import NODES_FILE, ROUNDS_FILE, SUMMARY_FILE, RunDirectory
from dcm.storage.table_comparison import compare_cells, compare_json
from dcm.sweeps.csv_reader import CompleteRowReader
from dcm.sweeps.reproduction_result import Reproduction
from dcm.sweeps.sweep_directory import load_stored_scenario
from dcm.workload.scenario import Scenario
from dcm.workload.summary import Trait, select_keys


class _EndOfStoredRun(Exception):
    """Ends the replay: the directory has nothing to compare with its later rounds."""


class _TableComparison:
    def __init__(self, reader: CompleteRowReader, stored_format: int, reproduction: Reproduction) -> None:
        self._reader = reader
        self._format_value = get_csv_formatter(stored_format)
        self._reproduction = reproduction
        self._columns: list[str] = []
        self._line_number = 1
        self._stored_row = reader.read_row()

    @property
    def has_stored_row(self) -> bool:
        """Whether a stored row remains to be compared."""
        return self._stored_row is not None

    def compare_row(self, values: Iterable[CsvValue]) -> None:
        """Compare the next line, starting with the header. Empty `values` mean that the replay lacks it."""
        stored_row, replayed_row = self._stored_row or [], list(map(self._format_value, values))
        self._columns = self._columns or replayed_row
        location = f"{self._reader.name}, line {self._line_number}"
        if stored_row == replayed_row:
            self._reproduction.compared += len(stored_row)
        elif stored_row and replayed_row:
            self._reproduction.add_comparisons(
                location, compare_cells(self._columns, stored_row, replayed_row)
            )
        else:
            self._reproduction.add_difference(
                f"{location}: only the {'directory' if stored_row else 'replay'} has it"
            )
        self._line_number += 1
        self._stored_row = self._reader.read_row()

    def check_end(self, *, may_be_truncated: bool) -> None:
        while self.has_stored_row:
            self.compare_row(())
        if self._reader.is_truncated and not may_be_truncated:
            self._reproduction.add_difference(
                f"{self._reader.name}: its last row is incomplete, and was not read"
            )


def replay_run(
    directory: RunDirectory, reproduction: Reproduction, progress: ProgressCallback | None
) -> None:
    stored_summary = read_summary(directory)
    scenario = _load_replay_scenario(directory, stored_summary)
    is_finished = stored_summary["status"] != UNFINISHED
    has_nodes_file = is_finished or directory.has_file(NODES_FILE)
    with directory.open_file(ROUNDS_FILE) as file:
        row_count = sum(1 for _ in CompleteRowReader(ROUNDS_FILE, file)) - 1
    if not is_finished:
        if row_count < 1:
            path = directory.path / ROUNDS_FILE
            raise InputError(f"{path} has no round to compare: the run was interrupted before its first row")
        reproduction.notes.append(
            "The run was interrupted: only the rows and metrics that it has are compared."
        )
    round_limit = None if stored_summary["status"] == COMPLETE else max(row_count, 1)

    def compare_round_row(values: Sequence[CsvValue]) -> None:
        if table.has_stored_row or is_finished:
            is_surplus = not table.has_stored_row
            table.compare_row(values)
            if is_surplus or not (table.has_stored_row or has_nodes_file):
                raise _EndOfStoredRun

    def check_round_count(round_result: RoundResult) -> None:
        """A live run can stop for a reason that the simulator does not have."""
        if stored_summary["status"] == STOPPED and round_result.record.round >= stored_summary.get(
            "rounds", 0
        ):
            reproduction.add_difference(f"round {round_result.record.round}: only the replay has it")
            raise _EndOfStoredRun

    with (
        directory.open_file(ROUNDS_FILE) as file,
        Deployment(
            scenario, round_limit=round_limit, input=RecordedStream(directory, stored_summary)
        ) as deployment,
    ):
        table = _TableComparison(CompleteRowReader(ROUNDS_FILE, file), scenario.stored_format, reproduction)
        table.compare_row(deployment.recorder.statistics.metrics.columns)
        deployment.recorder.on_row = compare_round_row
        if progress and round_limit:
            progress = partial(_report_limited_progress, progress, deployment, round_limit)
        result: Result | None = None
        with suppress(_EndOfStoredRun):
            try:
                result = deployment.run(progress, watch=check_round_count)
            except Stopped as error:
                result = error.result
        table.check_end(may_be_truncated=not is_finished)

    if result and has_nodes_file:
        _compare_nodes(directory, result, reproduction)
    if result or not is_finished:
        _compare_summary(
            scenario, stored_summary, result.summary if result else deployment.summary, reproduction
        )
    else:
        reproduction.notes.append(
            f"The replay outlasts the run, so {NODES_FILE} and {SUMMARY_FILE} are not compared."
        )


def _load_replay_scenario(directory: RunDirectory, summary: Mapping[str, Any]) -> Scenario:
    scenario = load_stored_scenario(directory, "", summary["format"], summary.get("plugins"))
    # The results depend on whether forgeries are rejected, but not on the signature scheme or the ledger.
    signature = "none" if scenario.signature == "none" else "ed25519"
    overrides = {"ledger": "none", "stake": None, "signature": signature}
    return build_scenario(*read_source(scenario), overrides, stored_format=scenario.stored_format)


def _report_limited_progress(
    progress: ProgressCallback, deployment: Deployment, round_limit: int, completed: int, total: int
) -> None:
    is_counting_rounds = total == deployment.workload.round_count
    progress(completed, max(completed, min(total, round_limit)) if is_counting_rounds else total)


def _compare_nodes(directory: RunDirectory, result: Result, reproduction: Reproduction) -> None:
    with directory.open_file(NODES_FILE) as file:
        table = _TableComparison(
            CompleteRowReader(NODES_FILE, file), result.scenario.stored_format, reproduction
        )
        table.compare_row(result.nodes[0])
        for row in result.nodes:
            table.compare_row(row.values())
        table.check_end(may_be_truncated=False)


def _compare_summary(
    scenario: Scenario, stored: Mapping[str, Any], replayed: Mapping[str, Any], reproduction: Reproduction
) -> None:
    excluded_keys = set(select_keys(scenario.summary_type, Trait.NOT_REPRODUCIBLE))
    replayed = omit_later_fields(replayed, scenario.stored_format)
    if stored["status"] == UNFINISHED:
        excluded_keys |= {"status"} | (replayed.keys() - stored.keys())
    stored_fields, replayed_fields = (
        {key: value for key, value in summary.items() if key not in excluded_keys}
        for summary in (
            stored,
            json.loads(json.dumps(replayed)),
        )  # converts tuples and enums as the file does
    )
    reproduction.add_comparisons(SUMMARY_FILE, compare_json(stored_fields, replayed_fields))
