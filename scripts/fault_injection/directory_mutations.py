"""One random change to a run directory, made without an aggregator's key, and the audit's response to it."""

import json
import random
import shutil
import tempfile
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import dcm
from dcm.storage.run_directory import (
    CURRENT_FORMAT,
    EVIDENCE_DIRECTORY,
    EVIDENCE_FILE,
    LEDGER_DIRECTORY,
    ROUNDS_FILE,
    SUMMARY_FILE,
    AuditFinding,
)
from fault_injection.data_mutations import (
    flip_bit,
    mutate_value,
    rearrange_chunks,
    rearrange_lines,
    replace_digit,
)

SCENARIO_OVERRIDES = {
    "rounds": 14,
    "signature": "ed25519",
    "attacks.1.start": 0,
    "joins": [{"group": 2, "round": 3}],
    "equation.P": None,
    "equation.Q": None,
    "equation.samples": "log.csv",
}
_FRAME_HEADER_BYTES = 4


class Mutation(NamedTuple):
    file: str
    round_number: int | None
    """The round of the first changed byte, if that lies in an evidence entry or a row of rounds.csv."""
    operation: str

    def __str__(self) -> str:
        round_suffix = "" if self.round_number is None else f", round {self.round_number}"
        return f"{self.operation} in {self.file}{round_suffix}"


class TamperingOutcome(NamedTuple):
    mutation: Mutation
    finding: AuditFinding | None
    error: str | None = None
    """The exception that the audit raised instead of returning."""

    @property
    def is_detected(self) -> bool:
        """Whether the audit has a finding that names the changed file and round."""
        # Findings name the chain by its directory, which holds one file.
        is_ledger = Path(self.mutation.file).parent == Path(LEDGER_DIRECTORY)
        expected_file = LEDGER_DIRECTORY if is_ledger else self.mutation.file
        if self.finding is None or self.finding.file != expected_file:
            return False
        return self.mutation.round_number in (None, self.finding.round)

    def __str__(self) -> str:
        return f"{self.mutation} -> {self.error or self.finding or 'accepted'}"


def create_run_directory(output_directory: Path) -> None:
    """Run a short `byzantine` with a data file, marks, silencings, view changes and an admission."""
    rows = (f"{k * 0.035:.3f},{3 + k / 20},1,{k / 30},2,{k * k / 99},1\n" for k in range(15))
    with tempfile.TemporaryDirectory() as input_directory:
        header = "t,P_1_1,P_1_2,P_2_1,P_2_2,Q_1_1,Q_2_1\n"
        Path(input_directory, "log.csv").write_text(header + "".join(rows))
        scenario_path = dcm.init("byzantine", Path(input_directory, "tampered.toml"))
        dcm.run(dcm.load(scenario_path, SCENARIO_OVERRIDES), output_directory)


def run_tampering_trial(original_directory: Path, seed: int) -> TamperingOutcome:
    """Mutate a copy of `original_directory`, and audit it."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_directory = shutil.copytree(original_directory, Path(temporary_directory, "run"))
        mutation = mutate_directory(run_directory, random.Random(seed))
        try:
            return TamperingOutcome(mutation, dcm.audit(run_directory, threads=1).finding)
        except Exception as error:
            return TamperingOutcome(mutation, None, f"{type(error).__name__}: {error}")


def mutate_directory(run_directory: Path, rng: random.Random) -> Mutation:
    paths = sorted(path for path in run_directory.rglob("*") if path.is_file())
    path = rng.choice([*paths, run_directory / EVIDENCE_FILE, run_directory / EVIDENCE_FILE])
    file_name, original = path.relative_to(run_directory).as_posix(), path.read_bytes()
    if rng.random() < 0.05:
        path.unlink()
        return Mutation(file_name, None, "remove_file")
    operations: list[Callable[[bytes, random.Random], bytes]] = [flip_bit, rearrange_chunks]
    if path.suffix != ".bin":
        operations += [rearrange_lines, replace_digit]
    elif path.parent.name == EVIDENCE_DIRECTORY:
        operations += [mutate_entries if file_name == EVIDENCE_FILE else mutate_value] * 3
    operation, mutated = rng.choice(operations), original
    while mutated == original or (file_name == SUMMARY_FILE and _declares_later_format(mutated)):
        mutated = operation(original, rng)
    path.write_bytes(mutated)
    return Mutation(file_name, find_changed_round(file_name, original, mutated), operation.__name__)


def mutate_entries(evidence: bytes, rng: random.Random) -> bytes:
    """Change the evidence, and keep its framing valid."""
    entries = mutate_value(_split_entries(evidence), rng)
    return b"".join(len(entry).to_bytes(_FRAME_HEADER_BYTES, "little") + entry for entry in entries)


def find_changed_round(file_name: str, original: bytes, mutated: bytes) -> int | None:
    """Return the round of the first differing byte, or None if that byte belongs to no round."""
    if file_name == EVIDENCE_FILE:
        header_size, round_sizes = 0, [_FRAME_HEADER_BYTES + len(entry) for entry in _split_entries(original)]
    elif file_name == ROUNDS_FILE:
        header_size, *round_sizes = map(len, original.splitlines(keepends=True))
    else:
        return None
    round_offsets = list(accumulate(round_sizes, initial=header_size))
    pairs = enumerate(zip(original, mutated, strict=False))
    offset = next((index for index, (old, new) in pairs if old != new), min(len(original), len(mutated)))
    round_number = bisect_right(round_offsets, offset) - 1
    return round_number if 0 <= round_number < len(round_sizes) else None


def _declares_later_format(summary: bytes) -> bool:
    """The audit rejects such a summary as unreadable input, like the output of a later release."""
    try:
        return bool(json.loads(summary)["format"] > CURRENT_FORMAT)
    except ValueError, KeyError, TypeError:
        return False


def _split_entries(evidence: bytes) -> list[bytes]:
    entries = []
    while evidence:
        end = _FRAME_HEADER_BYTES + int.from_bytes(evidence[:_FRAME_HEADER_BYTES], "little")
        entries.append(evidence[_FRAME_HEADER_BYTES:end])
        evidence = evidence[end:]
    return entries
