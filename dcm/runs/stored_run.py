"""Opens an untrusted run directory. No file is parsed before its digest has been verified."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from dcm.consensus.round import Round
from dcm.consensus.size_limits import get_size_limit
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import MessageKind
from dcm.messages.serialization import decode
from dcm.runs import format_1
from dcm.runs.chain_endpoints import Endpoint, connect_chain, convert_chain_errors
from dcm.runs.evidence import EvidenceReader
from dcm.runs.genesis_config import GenesisConfig, StoredStake
from dcm.runs.genesis_terms import compute_genesis
from dcm.runs.ledger import LedgerConnection
from dcm.runs.summary import UNFINISHED, read_summary
from dcm.scenarios.kinds import create_workload
from dcm.scenarios.loading import MAX_DATA_BYTES, MAX_SCENARIO_BYTES, build_scenario, parse_toml
from dcm.scenarios.plugins import explain_missing_plugins
from dcm.storage.run_directory import (
    EVIDENCE_FILE,
    GENESIS_CONFIG_FILE,
    SCENARIO_FILE,
    AuditFinding,
    RunDirectory,
    attribute_violations,
)
from dcm.workload.protocols import Workload
from dcm.workload.scenario import Scenario

MAX_GENESIS_CONFIG_BYTES = 2**23


def decode_genesis_config(data: bytes) -> GenesisConfig:
    """A genesis config of any format. No encoding is valid in two formats. Raises ProtocolViolation."""
    with suppress(ProtocolViolation):
        return format_1.decode_genesis_config(data)
    return decode(data, GenesisConfig)


def load_verified_scenario(
    genesis_config: GenesisConfig, read_file: Callable[[str], bytes], origin: str, plugin_files: object = None
) -> tuple[Scenario, Workload]:
    """The scenario that was deployed. Raises AuditFinding if `read_file` returns other content."""

    def read_verified_file(name: str) -> bytes:
        expected_digest = dict(genesis_config.file_digests).get(name)
        if expected_digest is None or "/" in name:
            detail = f"{name!r} is not among the files that the run was deployed with"
            raise AuditFinding(SCENARIO_FILE, "path", detail)
        if hashlib.sha256(content := read_file(name)).digest() != expected_digest:
            raise AuditFinding(name, "scenario", "it is not the file that the run was deployed with")
        return content

    def check_deployment(condition: bool, detail: str) -> None:
        if not condition:
            raise AuditFinding(GENESIS_CONFIG_FILE, "deployment", detail)

    table = parse_toml(read_verified_file(SCENARIO_FILE), origin)
    with explain_missing_plugins(plugin_files):
        scenario = build_scenario(table, origin, read_verified_file, stored_format=genesis_config.format)
    check_deployment(
        [name for name, _ in genesis_config.file_digests] == [SCENARIO_FILE, *scenario.files],
        "it lists other files than the scenario names",
    )
    check_deployment(
        (scenario.signature, scenario.ledger_kind) == (genesis_config.signature, genesis_config.ledger),
        "its signature scheme or ledger is not the scenario's",
    )
    check_deployment(
        genesis_config.stake == StoredStake.from_scenario(scenario), "its stake is not the scenario's"
    )
    workload = create_workload(scenario)
    check_deployment(
        [group for _, group in workload.founders] == [founder.group for founder in genesis_config.founders],
        "its founders are not the scenario's",
    )
    check_deployment(
        genesis_config.genesis == compute_genesis(genesis_config, workload),
        "it is not the genesis config that round 0 builds on",
    )
    genesis_config.check_rules(scenario)
    return scenario, workload


class StoredRun:
    """A run directory whose scenario and genesis config match its ledger. Raises AuditFinding otherwise.

    A run on an external chain has a `ledger` only with `rpc`: no address in the directory is ever contacted.
    `replay` is whether to replay an embedded chain.
    """

    def __init__(
        self,
        path: str | Path,
        rpc: Endpoint | None = None,
        replay: bool = True,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self.directory = RunDirectory(path)
        self.summary = read_summary(self.directory)
        with attribute_violations(GENESIS_CONFIG_FILE):
            self.genesis_config = decode_genesis_config(
                self.directory.read_file(GENESIS_CONFIG_FILE, MAX_GENESIS_CONFIG_BYTES)
            )
        self.ledger = self._open_ledger(rpc, replay, progress)
        origin, plugin_files = str(self.directory.path / SCENARIO_FILE), self.summary.get("plugins")
        self.scenario, self.workload = load_verified_scenario(
            self.genesis_config, self._read_scenario_file, origin, plugin_files
        )

    @property
    def is_unfinished(self) -> bool:
        """Whether the run was interrupted, or is still in progress."""
        return bool(self.summary["status"] == UNFINISHED)

    def replay_ledger(self, progress: Callable[[int, int], None] | None) -> None:
        """Replay the embedded chain, if there is one, of a run that was opened without `replay`."""
        if not self.ledger and (ledger := self._open_ledger(None, True, progress)):
            self.ledger = ledger
            ledger.check_registered(self.genesis_config)

    @cached_property
    def first_round(self) -> Round:
        with attribute_violations(GENESIS_CONFIG_FILE):
            first_round = self.genesis_config.create_first_round(self.workload)
        if self.ledger:
            self.ledger.check_registered(self.genesis_config)
        return first_round

    @contextmanager
    def open_evidence(self) -> Iterator[EvidenceReader]:
        with self.directory.open_file(EVIDENCE_FILE) as file:
            yield EvidenceReader(file, get_size_limit(self.first_round, MessageKind.VIEW_CHANGE))

    def _open_ledger(
        self, rpc: Endpoint | None, replay: bool, progress: Callable[[int, int], None] | None
    ) -> LedgerConnection | None:
        config = self.genesis_config
        if rpc is None:
            is_needed = config.ledger == "embedded" and replay
            return LedgerConnection.reopen(config, self.directory, progress) if is_needed else None
        if config.ledger != "rpc":
            detail = f"the run is on no external chain: ledger = {config.ledger!r}"
            raise AuditFinding(GENESIS_CONFIG_FILE, "deployment", detail)
        with convert_chain_errors():
            return LedgerConnection.attach(config, connect_chain(rpc))

    def _read_scenario_file(self, name: str) -> bytes:
        return self.directory.read_file(name, MAX_SCENARIO_BYTES if name == SCENARIO_FILE else MAX_DATA_BYTES)
