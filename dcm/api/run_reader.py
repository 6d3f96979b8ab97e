"""`dcm.open_run`: the result of a stored run, read from its tables. Nothing in the directory is executed."""

import csv
import hashlib
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcm.consensus.node_names import name_founding_aggregators
from dcm.errors import InputError
from dcm.messages.keys import PublicKey, create_schemes
from dcm.parallel import count_cores, limit_blas_threads
from dcm.runs.genesis_config import GenesisConfig
from dcm.runs.recorder import ProgressCallback
from dcm.runs.replay import replay_rounds
from dcm.runs.result import Result
from dcm.runs.result_columns import assemble_arrays
from dcm.runs.run_statistics import RunStatistics
from dcm.runs.stored_run import MAX_GENESIS_CONFIG_BYTES, StoredRun, decode_genesis_config
from dcm.runs.summary import UNFINISHED, StoredSummary, check_summary_signature, read_summary
from dcm.storage.formatting import CsvValue, escape_formula
from dcm.storage.run_directory import (
    EVIDENCE_FILE,
    GENESIS_CONFIG_FILE,
    NODES_FILE,
    ROUNDS_FILE,
    SUMMARY_FILE,
    AuditFinding,
    RunDirectory,
    attribute_violations,
)
from dcm.workload.scenario import Scenario
from dcm.workload.summary import IdentityFields

MAX_TABLE_BYTES = 2**33

_SEAL_KEYS = ("files", "sealed_by", "seal")
_FIRST_SUMMARY_KEYS = {*IdentityFields.__annotations__, "versions", "plugins", "status", *_SEAL_KEYS}
_EMPTY_CELL = re.compile(rb",(?=[,\n])")
_TEXT_COLUMNS = ("node", "role")

type Arrays = Mapping[str, NDArray[Any]]


def open_run(
    path: str | Path, *, audit: bool = False, rpc: str | None = None, progress: ProgressCallback | None = None
) -> Result:
    """Return the result of a run directory. Raises InputError if its tables do not match its seal.

    The seal detects edits, but not a dishonest aggregator. With `audit`, the run must also pass `dcm.audit`,
    which takes `rpc` and `progress`.
    """
    if rpc is not None and not audit:
        raise InputError("rpc is used only by the audit: pass audit=True")
    directory = RunDirectory(path)
    with _convert_findings(directory.path):
        summary = read_summary(directory)
        _check_seal_of_inputs(directory, summary)
        header, table = _parse_rounds(_read_table(directory, summary, ROUNDS_FILE))
        has_nodes = summary["status"] != UNFINISHED
        nodes = _parse_nodes(_read_table(directory, summary, NODES_FILE)) if has_nodes else []
        source = _StoredSource(directory.path.absolute(), summary)
        with _report_invalid_table(ROUNDS_FILE):
            arrays = _collect_arrays(header, table, nodes, summary, source)
        if audit:  # after reading, because a run in progress appends rows
            from dcm.auditing.auditor import audit as audit_run

            if finding := audit_run(path, rpc=rpc, progress=progress).finding:
                raise finding
    fields = {key: value for key, value in summary.items() if key not in _SEAL_KEYS}
    return Result(source.load_scenario, fields, arrays, nodes, directory.path, header, is_audited=audit)


@contextmanager
def _convert_findings(path: Path) -> Iterator[None]:
    try:
        yield
    except AuditFinding as finding:
        raise InputError(f"{path} is damaged or was altered: {finding}") from None
    except OSError as error:
        raise InputError(f"{error.filename or path} can't be read: {error.strerror or error}") from error


@contextmanager
def _report_invalid_table(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, IndexError, csv.Error) as error:
        raise AuditFinding(name, "format", f"it is not a table of a run: {error!s:.200}") from None


def _check_seal_of_inputs(directory: RunDirectory, summary: StoredSummary) -> None:
    """Check the seal of the summary, the scenario and its data. The evidence and the ledger are not read."""
    with attribute_violations(GENESIS_CONFIG_FILE):
        content = directory.read_file(GENESIS_CONFIG_FILE, MAX_GENESIS_CONFIG_BYTES)
        genesis_config = decode_genesis_config(content)
        key = _find_sealing_key(genesis_config, summary)
    # Only the evidence has the key of a successor that sealed an unfinished run, which has no metrics.
    if key or summary["status"] != UNFINISHED or not summary.keys() <= _FIRST_SUMMARY_KEYS:
        check_summary_signature(summary, key)
    _check_digest(summary, GENESIS_CONFIG_FILE, hashlib.sha256(content).hexdigest())
    for name, _ in genesis_config.file_digests:
        _check_digest(summary, name, directory.hash_file(name))


def _find_sealing_key(genesis_config: GenesisConfig, summary: StoredSummary) -> PublicKey | None:
    founder_addresses = genesis_config.aggregators
    addresses = dict(zip(name_founding_aggregators(len(founder_addresses)), founder_addresses, strict=True))
    with suppress(ValueError):
        addresses |= {name: bytes.fromhex(item[2:]) for name, item in summary.get("successors", {}).items()}
    address = addresses.get(summary.get("sealed_by", ""))
    return None if address is None else create_schemes(genesis_config.signature)[1].load_public_key(address)


def _check_digest(summary: StoredSummary, name: str, digest: str) -> None:
    if summary.get("files", {}).get(name) != digest:
        raise AuditFinding(name, "seal", "it was changed after an aggregator signed its digest")


def _read_table(directory: RunDirectory, summary: StoredSummary, name: str) -> bytes:
    content = directory.read_file(name, MAX_TABLE_BYTES)
    if summary["status"] == UNFINISHED:  # A truncated number is still a number, but a wrong one.
        return content[: content.rfind(b"\n") + 1]
    _check_digest(summary, name, hashlib.sha256(content).hexdigest())
    return content


def _parse_rounds(content: bytes) -> tuple[list[str], NDArray[np.float64]]:
    with _report_invalid_table(ROUNDS_FILE):
        header_line, _, body = content.partition(b"\n")
        header = next(csv.reader([header_line.decode()]))
        if header[:1] != ["round"]:
            raise ValueError("its first column is not round")
        body = _EMPTY_CELL.sub(b",nan", body).replace(b"true", b"1").replace(b"false", b"0")
        if not body.strip():
            return header, np.empty((0, len(header)))
        table = np.loadtxt(io.BytesIO(body), delimiter=",", comments=None, ndmin=2)
        if table.shape[1] != len(header):
            raise ValueError(f"its rows have {table.shape[1]} cells, and its header has {len(header)}")
        return header, table


def _parse_nodes(content: bytes) -> list[dict[str, CsvValue]]:
    with _report_invalid_table(NODES_FILE):
        header, *rows = csv.reader(io.StringIO(content.decode(), newline=""))
        return [
            {column: _parse_cell(column, cell) for column, cell in zip(header, row, strict=True)}
            for row in rows
        ]


def _parse_cell(column: str, cell: str) -> CsvValue:
    if column not in _TEXT_COLUMNS:
        if cell in ("", "true", "false"):
            return cell == "true" if cell else None
        with suppress(ValueError):
            return int(cell) if cell.lstrip("-").isdigit() else float(cell)
    return cell[1:] if escape_formula(cell[1:]) == cell else cell


def _collect_arrays(
    header: Sequence[str],
    table: NDArray[np.float64],
    nodes: Sequence[Mapping[str, CsvValue]],
    summary: StoredSummary,
    source: _StoredSource,
) -> Arrays:
    arrays = assemble_arrays(header, table)
    if summary["kind"] != "diffusion":
        if not np.array_equal(table[:, 0], np.arange(len(table))):
            raise ValueError("its rounds are not numbered consecutively from 0")
        return arrays
    # Only the final summary says which rows are signed, and whether the table is thinned.
    if not len(table) or summary["status"] == UNFINISHED:
        return {}
    names = list(arrays)
    if summary.get("rounds", 0) > len(table):  # rounds.csv of a long fit is thinned
        arrays.clear()
    workers = [node for node in nodes if node["role"] == "worker"]
    if workers and workers[0]["cluster"] is not None:
        columns = [column for column in workers[0] if column.startswith("w_") or column == "sigma"]
        arrays["estimates"] = np.array([[node[column] for column in columns] for node in workers], float)
        names += ["estimates"] if "passes" in summary else ["estimates", "steady_estimates"]
    return _PartlyStoredArrays(names, arrays, source.compute_arrays)


class _PartlyStoredArrays(Mapping[str, NDArray[Any]]):
    """An array that no table holds is computed when it is first read."""

    def __init__(self, names: Sequence[str], stored: Arrays, compute_arrays: Callable[[], Arrays]) -> None:
        self._names = names
        self._stored = stored
        self._compute_arrays = compute_arrays

    @cached_property
    def _computed(self) -> Arrays:
        return self._compute_arrays()

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self:
            raise KeyError(name)
        return self._stored[name] if name in self._stored else self._computed[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class _StoredSource:
    """The parts of a result that need the run's plug-ins, which are read from the directory on demand."""

    def __init__(self, path: Path, summary: StoredSummary) -> None:
        self._path = path
        self._run_id = summary["run"]

    def load_scenario(self) -> Scenario:
        with _convert_findings(self._path):
            return self._open_stored_run().scenario

    def compute_arrays(self) -> Arrays:
        with _convert_findings(self._path), limit_blas_threads():
            run = self._open_stored_run()
            statistics = RunStatistics(run.workload.create_metrics(is_audit=False), run.first_round)
            with run.open_evidence() as evidence:
                for certified_round in replay_rounds(
                    evidence.read_frames(), run.first_round, is_trusted=False
                ):
                    statistics.add_round(certified_round)
            if not statistics.is_final:
                raise AuditFinding(EVIDENCE_FILE, "missing", "it has no final record")
            statistics.metrics.compute_final_rows(count_cores())
            return statistics.metrics.get_arrays()

    def _open_stored_run(self) -> StoredRun:
        run = StoredRun(self._path, replay=False)
        if run.genesis_config.domain.run_id.hex() != self._run_id:
            raise AuditFinding(SUMMARY_FILE, "deployment", "it holds another run than when it was opened")
        return run
