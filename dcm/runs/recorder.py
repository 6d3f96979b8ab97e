"""Writes each certified round to the run directory, and submits it to the ledger."""

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

from dcm.consensus.aggregator import CertifiedRound
from dcm.consensus.round import Round
from dcm.errors import InputError
from dcm.messages.keys import PrivateKey
from dcm.messages.serialization import encode
from dcm.runs.evidence import EvidenceLog
from dcm.runs.genesis_config import GenesisConfig
from dcm.runs.ledger import ChainError, LedgerConnection
from dcm.runs.result import Result, Stopped
from dcm.runs.run_statistics import RunStatistics
from dcm.runs.summary import COMPLETE, STOPPED, UNFINISHED, get_identity_fields, get_versions, write_summary
from dcm.scenarios.plugins import get_plugin_files, get_user_rules
from dcm.scenarios.rule_export import export_main_rules
from dcm.storage.atomic_files import write_all, write_atomically
from dcm.storage.formatting import CsvValue, format_csv_line
from dcm.storage.run_directory import (
    EVIDENCE_DIRECTORY,
    EVIDENCE_FILE,
    GENESIS_CONFIG_FILE,
    NODES_FILE,
    ROUNDS_FILE,
)
from dcm.workload.protocols import Workload
from dcm.workload.scenario import Scenario
from dcm.workload.summary import RunSummary

type ProgressCallback = Callable[[int, int], None]
"""Called with the number of completed rounds and the total. A completed round is on disk."""


class Recorder:
    """`sealing_key` is an aggregator's, and seals the summary. Without `create_files`, no file is kept."""

    def __init__(
        self,
        scenario: Scenario,
        workload: Workload,
        genesis_config: GenesisConfig,
        first_round: Round,
        ledger: LedgerConnection | None,
        sealing_key: PrivateKey,
    ) -> None:
        self.statistics = RunStatistics(workload.create_metrics(is_audit=False), first_round)
        self.path: Path | None = None
        self.on_row: Callable[[Sequence[CsvValue]], None] | None = None
        """Called with each row of rounds.csv, also if there is no directory."""
        self._scenario = scenario
        self._genesis_config = genesis_config
        self._ledger = ledger
        self._sealing_keys = [sealing_key]
        self._unsealed_directory: Path | None = None
        """The directory that lacks its first summary, until a record appoints the holder of a sealing key."""
        self._open_files = ExitStack()
        self._rounds_file: BinaryIO | None = None
        self._is_ledger_flushed = False
        self.evidence = EvidenceLog(self._open_files.enter_context(tempfile.TemporaryFile(buffering=0)))  # noqa: SIM115

    @property
    def summary(self) -> RunSummary:
        """The fields that are known before round 0."""
        summary = cast(RunSummary, get_identity_fields(self._genesis_config, self._scenario))
        summary["versions"] = dict(get_versions())
        summary["plugins"] = get_plugin_files(self._scenario)
        summary["status"] = UNFINISHED
        return summary

    def create_files(self, staging_directory: Path, path: Path, scenario_files: Mapping[str, bytes]) -> None:
        """Fill `staging_directory`, which will be renamed to `path`, so that it passes an audit at once."""
        (staging_directory / EVIDENCE_DIRECTORY).mkdir()
        for name, content in {**scenario_files, GENESIS_CONFIG_FILE: encode(self._genesis_config)}.items():
            (staging_directory / name).write_bytes(content)
        export_main_rules(get_user_rules(self._scenario), staging_directory, path, "audit")
        evidence_file = self._open_files.enter_context((staging_directory / EVIDENCE_FILE).open("x+b", 0))
        self.evidence = EvidenceLog(evidence_file)
        self._rounds_file = self._open_files.enter_context((staging_directory / ROUNDS_FILE).open("xb", 0))
        self._write_rows([self.statistics.metrics.columns])
        self._unsealed_directory = staging_directory
        self._write_first_summary()
        self.path = path

    def add_sealing_key(self, key: PrivateKey) -> None:
        """Add another aggregator's key. The first key that is in the last committee seals the summary."""
        self._sealing_keys.append(key)

    def record_round(self, certified_round: CertifiedRound, submit: bool = True) -> None:
        # Evidence first: nothing is reported or submitted that the directory can't prove.
        self.evidence.append_round(certified_round)
        self._write_rows(self.statistics.add_round(certified_round))
        self._write_first_summary()
        if self._ledger and (result := certified_round.result).faults:
            self._ledger.add_faults(result.faults, result.next_round.committee)
        if self._ledger and submit:
            self._ledger.submit_in_background(len(self.evidence), self.evidence.read_decision)

    def finish(self, thread_count: int, stop_reason: str | None = None) -> Result:
        """Write the remaining files. Raises Stopped with a `stop_reason`, or if the run terminated early."""
        statistics = self.statistics
        if statistics.is_final:
            self._write_rows(statistics.metrics.compute_final_rows(thread_count))
        termination = statistics.get_early_termination()
        stop_reason = stop_reason or (termination.reason if termination else None)

        summary = self.summary
        summary["status"] = STOPPED if stop_reason else COMPLETE
        if stop_reason:
            summary["reason"] = stop_reason
        fields = {**summary, **statistics.get_summary_fields()}
        if summary["plugins"]:
            fields["warnings"] = self._scenario.get_result_warnings(fields)
        chain_error = None
        if self._ledger:
            is_external = self._genesis_config.ledger == "rpc"
            try:
                self._flush_ledger(self._ledger)
                fields |= self._ledger.read_summary_fields(len(self.evidence), is_external)
            except ChainError as error:
                if not (is_external and self.path):
                    raise
                chain_error = error  # The sealing key may not outlive this process, so seal without the gas.

        node_rows = statistics.get_node_rows()
        if self.path:
            lines = [format_csv_line(node_rows[0]), *(format_csv_line(row.values()) for row in node_rows)]
            write_atomically(self.path / NODES_FILE, b"".join(lines))
            self._write_summary(self.path, fields)
        if chain_error:
            raise ChainError(
                f"{chain_error}; {self.path} was written: `dcm submit` sends the rounds that the chain lacks"
            ) from chain_error
        metrics = statistics.metrics
        result = Result(self._scenario, fields, metrics.get_arrays(), node_rows, self.path, metrics.columns)
        if stop_reason:
            raise Stopped.from_result(stop_reason, result, bool(termination and termination.is_input_error))
        return result

    def close(self) -> None:
        with self._open_files:
            # After an interruption, try to submit the certified rounds to the embedded chain.
            if self._ledger and self._genesis_config.ledger == "embedded" and not self._is_ledger_flushed:
                with suppress(OSError, ChainError):
                    self._flush_ledger(self._ledger)
            if self._ledger:
                self._ledger.close()

    def _flush_ledger(self, ledger: LedgerConnection) -> None:
        self._is_ledger_flushed = True
        ledger.flush_rounds(len(self.evidence), self.evidence.read_decision)

    def _find_signer(self) -> tuple[str, PrivateKey] | None:
        committee = self.statistics.next_round.committee
        return next(
            ((name, key) for key in self._sealing_keys if (name := committee.find_name(key.public.data))),
            None,
        )

    def _write_first_summary(self) -> None:
        if self._unsealed_directory and self._find_signer():
            self._write_summary(self._unsealed_directory, self.summary)
            self._unsealed_directory = None

    def _write_summary(self, path: Path, fields: Mapping[str, Any]) -> None:
        if not (signer := self._find_signer()):
            raise InputError(
                f"{path} cannot be sealed: the key is not that of an aggregator in the last committee"
            )
        write_summary(path, fields, self._genesis_config, *signer)

    def _write_rows(self, rows: Iterable[Sequence[CsvValue]]) -> None:
        for row in rows:
            if self._rounds_file:
                write_all(self._rounds_file, format_csv_line(row))
            if self.on_row:
                self.on_row(row)
