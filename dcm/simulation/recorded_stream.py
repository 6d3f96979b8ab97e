"""The samples in a run's evidence, as the input of a replay."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dcm.consensus.report import GroupReport
from dcm.consensus.stream import END_MARKER, StreamEnding
from dcm.errors import InputError
from dcm.messages.envelope import decode_unverified
from dcm.messages.serialization import decode
from dcm.network.settings import SourceFaultSettings
from dcm.runs.evidence import EvidenceReader, decode_entries
from dcm.storage.run_directory import EVIDENCE_FILE, RunDirectory, attribute_violations


class RecordedStream(NamedTuple):
    """No signature is verified: that is the audit's job. A scenario without a stream ignores this input."""

    directory: RunDirectory
    summary: Mapping[str, Any]

    def read_samples(self) -> Iterator[bytes]:
        with self.directory.open_file(EVIDENCE_FILE) as file:
            for round_number, entry in decode_entries(EvidenceReader(file).read_frames(), 0):
                with attribute_violations(EVIDENCE_FILE, round_number):
                    messages = map(decode_unverified, entry.decision.proposal.reports)
                    reports = (decode(message.payload, GroupReport) for message in messages)
                    samples = (decode_unverified(report.sample) for report in reports if report.sample)
                    payload = next((sample.payload for sample in samples), END_MARKER)
                yield payload

    def get_source_faults(self, faults: Sequence[SourceFaultSettings]) -> Sequence[SourceFaultSettings]:
        """Return the scenario's `faults`, and one that gives the replay the run's ending."""
        if any(fault.kind == "equivocate" for fault in faults):
            raise InputError(
                f"{self.directory.path} cannot be replayed: its simulated source equivocates, so the "
                "evidence may lack the input's samples. Use dcm audit, or run it again with --input"
            )
        ending, last_round = self.summary.get("stream_ending"), max(self.summary.get("rounds", 0) - 1, 0)
        if any(fault.round == last_round for fault in faults):
            return faults
        if ending == StreamEnding.TIMEOUT.name.lower():
            return [*faults, SourceFaultSettings(kind="silent", round=last_round)]
        if ending == StreamEnding.EQUIVOCATION.name.lower():
            return [*faults, SourceFaultSettings(kind="equivocate", round=last_round, side=["a1"])]
        return faults
