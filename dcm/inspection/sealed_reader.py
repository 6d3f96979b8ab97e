"""Reading a long, finished run without replaying its chain, which takes about 1 ms a round."""

import csv
import io
from collections import Counter
from itertools import islice
from typing import override

from dcm.inspection.directory_reader import DirectoryReader
from dcm.inspection.run_reader import RunTotals, TextTable
from dcm.runs.stored_run import StoredRun
from dcm.runs.summary import UNFINISHED, StoredSummary, check_summary_signature
from dcm.storage.run_directory import EVIDENCE_FILE, NODES_FILE, AuditFinding

MAX_REPLAYED_ROUNDS = 1000


def is_too_long_to_replay(summary: StoredSummary) -> bool:
    return bool(summary["status"] != UNFINISHED and _count_records(summary) > MAX_REPLAYED_ROUNDS)


def _count_records(summary: StoredSummary) -> int:
    """In a diffusion run, `rounds` includes the unsigned rounds, which have no record."""
    record_count = summary.get("signed_rounds", summary.get("rounds"))
    return record_count if isinstance(record_count, int) else 0


class SealedReader(DirectoryReader):
    """It verifies the seal of summary.json, and that the summary's head is a certified record."""

    def __init__(self, run: StoredRun) -> None:
        super().__init__(run)
        summary = run.summary
        check_summary_signature(summary, self._committee.keys.get(summary.get("sealed_by", "")))
        round_number = _count_records(summary) - 1
        last_rounds = list(islice(self._iterate_rounds(round_number), 2))
        if [event.digest.hex() for event, _ in last_rounds] != [summary.get("head")]:
            raise AuditFinding(EVIDENCE_FILE, "reported", "its last record is not the head in summary.json")
        self._verify_certificate(round_number, self._read_entry(round_number))
        self._last_round = last_rounds[0]

    @override
    def describe_run(self) -> list[TextTable]:
        (table,) = super().describe_run()
        sealed_by = self._run.summary["sealed_by"]
        rows = [
            ("checked", f"the head's certificate, and {sealed_by}'s seal of summary.json and nodes.csv"),
            (
                "not checked",
                "the chain and earlier records: the totals are from those files. `dcm audit` checks them",
            ),
        ]
        return [TextTable([*table.rows, *rows])]

    @override
    def _describe_contract(self) -> str:
        return self._run.genesis_config.contract_address or super()._describe_contract()

    @override
    def describe_node(self, name: str) -> list[TextTable]:
        (table,) = super().describe_node(name)
        return [TextTable([*table.rows, ("not checked", "the chain, which `dcm audit` replays")])]

    @override
    def _count_view_changes(self) -> int:
        return int(self._run.summary.get("view_changes", 0))

    @override
    def _count_totals(self) -> RunTotals:
        directory, summary = self._run.directory, self._run.summary
        if directory.hash_file(NODES_FILE) != summary.get("files", {}).get(NODES_FILE):
            raise AuditFinding(NODES_FILE, "seal", "it was changed after the run ended")
        with directory.open_file(NODES_FILE) as file:
            try:
                rows = list(csv.DictReader(io.TextIOWrapper(file, "utf-8", newline="")))
                workers = [row for row in rows if row["role"] != "aggregator"]
                mark_counts = Counter({row["node"]: int(row["marks"]) for row in workers})
                silencings = sorted((int(row["silenced"]), row["node"]) for row in workers if row["silenced"])
            except (KeyError, TypeError, ValueError, csv.Error) as error:
                raise AuditFinding(NODES_FILE, "format", f"it is malformed: {error!s:.100}") from None
        silencing_rounds = {name: round_number for round_number, name in silencings}
        faulty_aggregators = summary.get("faulty_aggregators", [])
        return RunTotals(self._last_round, len(workers), +mark_counts, silencing_rounds, faulty_aggregators)
