"""Writes, reads and seals summary.json.

The audit derives every metric itself. The seal, an aggregator's signature over the summary and the digests
of the other files, covers the rest: without that key no byte of a finished run can be changed, and a
finished run can't be made to look like one that was killed.
"""

import json
import platform
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from dcm.consensus.quorum import Committee
from dcm.errors import InputError
from dcm.messages.keys import PrivateKey, PublicKey
from dcm.runs.genesis_config import GenesisConfig
from dcm.storage.atomic_files import write_atomically
from dcm.storage.run_directory import (
    CURRENT_FORMAT,
    EVIDENCE_DIRECTORY,
    GENESIS_CONFIG_FILE,
    LEDGER_DIRECTORY,
    NODES_FILE,
    ROUNDS_FILE,
    SUMMARY_FILE,
    AuditFinding,
    RunDirectory,
)
from dcm.workload.scenario import Scenario
from dcm.workload.summary import IdentityFields, RunStatus, RunSummary

MAX_SUMMARY_BYTES = 2**24
MAX_BRACKETS = 4000

UNFINISHED: RunStatus = "unfinished"
COMPLETE: RunStatus = "complete"
STOPPED: RunStatus = "stopped"


class StoredSummary(dict[str, Any]):
    """A summary as it was read, with its bytes: a run in progress replaces the file.

    The fields of `RunSummary` have their declared types. No value has been audited.
    """

    raw: bytes


def get_identity_fields(genesis_config: GenesisConfig, scenario: Scenario) -> IdentityFields:
    return IdentityFields(
        format=genesis_config.format,
        kind=scenario.kind,
        name=scenario.name,
        run=genesis_config.domain.run_id.hex(),
        signature=genesis_config.signature,
        contract=genesis_config.contract_address,
        aggregators=[f"0x{address.hex()}" for address in genesis_config.aggregators],
        genesis=genesis_config.genesis.hex(),
    )


@cache
def get_versions() -> Mapping[str, str]:
    packages = ("dcm", "numpy", "cryptography", "py-evm")
    return {"python": platform.python_version(), **{name: version(name) for name in packages}}


def write_summary(
    path: Path, summary: Mapping[str, Any], genesis_config: GenesisConfig, signer: str, key: PrivateKey
) -> None:
    """Seal `summary` with the key of the aggregator `signer`, and write it into the run directory `path`."""
    directory = RunDirectory(path)
    sealed_files = _list_sealed_files(directory, genesis_config, summary["status"])
    content = {**summary, "files": {name: directory.hash_file(name) for name in sealed_files}}
    content["sealed_by"] = signer
    write_atomically(
        path / SUMMARY_FILE, _serialize({**content, "seal": key.sign(_serialize(content)).hex()})
    )


def read_summary(directory: RunDirectory) -> StoredSummary:
    """Raises AuditFinding if the file is malformed, and InputError if a later version wrote it."""
    raw = directory.read_file(SUMMARY_FILE, MAX_SUMMARY_BYTES)
    # json recurses in C, and deep input crashes it once a library has raised the recursion limit.
    if raw.count(b"[") + raw.count(b"{") > MAX_BRACKETS:
        raise AuditFinding(SUMMARY_FILE, "size", f"it has more than {MAX_BRACKETS} lists and tables")
    try:
        fields = json.loads(raw)
        _serialize(fields)
    except (ValueError, RecursionError) as error:
        raise AuditFinding(SUMMARY_FILE, "format", f"it is not valid JSON: {error}") from None
    stored_format = fields.get("format") if isinstance(fields, dict) else None
    if type(stored_format) is int and stored_format > CURRENT_FORMAT:
        raise InputError(
            f"{directory.path / SUMMARY_FILE} has format {str(stored_format)[:20]}, "
            f"and this version reads formats 1 to {CURRENT_FORMAT}"
        )
    try:
        msgspec.convert(fields, RunSummary)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise AuditFinding(SUMMARY_FILE, "format", f"it does not match the schema: {error!s:.200}") from None
    summary = StoredSummary(fields)
    summary.raw = raw
    return summary


def check_seal(
    directory: RunDirectory, summary: StoredSummary, genesis_config: GenesisConfig, committee: Committee
) -> None:
    """`committee` follows the last record. A retired aggregator may have sealed only an unfinished run."""
    keys = committee.served_keys if summary["status"] == UNFINISHED else committee.keys
    signer, file_digests = summary.get("sealed_by", ""), summary.get("files", {})
    check_summary_signature(summary, keys.get(signer))
    for name in _list_sealed_files(directory, genesis_config, summary["status"]):
        if name not in file_digests:
            raise AuditFinding(name, "seal", "it is not part of the run", signer=signer)
        if directory.hash_file(name) != file_digests[name]:
            raise AuditFinding(name, "seal", "it was changed after the run ended", signer=signer)


def check_summary_signature(summary: StoredSummary, key: PublicKey | None) -> None:
    """`key` is that of the aggregator `sealed_by`, or None if there is no such aggregator."""
    content = {name: value for name, value in summary.items() if name != "seal"}
    try:
        signature = bytes.fromhex(summary.get("seal", ""))
    except ValueError:
        signature = b""
    is_canonical = _serialize({**content, "seal": signature.hex()}) == summary.raw
    if not (key and is_canonical and key.verify(_serialize(content), signature)):
        raise AuditFinding(SUMMARY_FILE, "seal", "it was changed after an aggregator signed it")


def _list_sealed_files(
    directory: RunDirectory, genesis_config: GenesisConfig, status: RunStatus
) -> Iterator[str]:
    yield from (name for name, _ in genesis_config.file_digests)
    if status == UNFINISHED:
        yield GENESIS_CONFIG_FILE
        return
    yield from (ROUNDS_FILE, NODES_FILE, *directory.list_files(EVIDENCE_DIRECTORY))
    if genesis_config.ledger == "embedded":
        yield from directory.list_files(LEDGER_DIRECTORY)


def _serialize(summary: Mapping[str, Any]) -> bytes:
    return (json.dumps(summary, indent=2, allow_nan=False) + "\n").encode()
