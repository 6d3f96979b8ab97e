"""roster.json: a consortium's public configuration, including its scenario. It suffices for joining."""

import re
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import IPv6Address
from pathlib import Path
from typing import Annotated, Self

import msgspec

from dcm.consensus.node_names import name_founding_aggregators
from dcm.consensus.round import Round
from dcm.errors import InputError, ProtocolViolation
from dcm.live.key_files import parse_identity
from dcm.messages.keys import Secp256k1Scheme
from dcm.messages.serialization import decode, encode
from dcm.network.settings import NetworkSettings
from dcm.network.transport import Peer
from dcm.runs.deployment import get_scenario_files
from dcm.runs.genesis_config import GenesisConfig
from dcm.runs.stored_run import load_verified_scenario
from dcm.scenarios.kinds import create_workload
from dcm.scenarios.loading import MAX_DATA_BYTES, build_scenario, parse_toml, read_file
from dcm.storage.atomic_files import write_atomically
from dcm.storage.run_directory import CURRENT_FORMAT, SCENARIO_FILE, AuditFinding
from dcm.workload.protocols import Workload
from dcm.workload.scenario import Scenario
from dcm.workload.streams import SampleCodec

CONFIG_FILE = "roster.json"
DEFAULT_TICK = 0.2
MIN_TICK, MAX_TICK = 1e-3, 3600
MAX_PACE = 1e12

_ENDPOINT_PATTERN = re.compile(r"(?:[^\W_][\w.-]{0,252}|\[([\w:.%-]{1,64})\]):(\d{1,5})", re.ASCII)


class NodeConfig(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    key: str
    """The node's identity: its public key or address, and the binding of its transport key."""
    endpoint: str | None = None


class ConsortiumConfig(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    format: Annotated[int, msgspec.Meta(ge=1, le=CURRENT_FORMAT)] = 1
    """In format 1, the keys of `nodes` have no transport key. Both formats can be deployed."""
    pace: Annotated[float, msgspec.Meta(ge=0, le=MAX_PACE)]
    """The minimum number of seconds between the starts of two rounds."""
    tick: Annotated[float, msgspec.Meta(ge=MIN_TICK, le=MAX_TICK)]
    """The retransmission interval in seconds. Timeouts are a few ticks."""
    nodes: dict[str, NodeConfig]
    contract: str | None = None
    encoded_genesis_config: bytes | None = msgspec.field(default=None, name="charter")
    """None until deployment."""
    files: dict[str, bytes]

    @classmethod
    def create(cls, scenario: Scenario, pace: float | None, tick: float | None) -> Self:
        """Return a config without nodes. Raises InputError if `scenario` cannot run live."""
        if scenario.signature == "none":
            raise InputError(
                f'{scenario.origin}: signature = "none" cannot run live, since anyone could forge messages'
            )
        default_network = dict(NetworkSettings())
        for key, value in scenario.network:
            if key != "loss" and value != default_network[key]:
                raise InputError(
                    f"{scenario.origin}: network.{key} is simulated, and a live run uses a real network"
                )
        if pace is None:
            pace = 0.0 if find_sample_codec(create_workload(scenario)) else scenario.default_pace
        tick = DEFAULT_TICK if tick is None else tick
        if not 0 <= pace <= MAX_PACE:
            raise InputError(f"pace must be from 0 to {MAX_PACE:g} seconds, not {pace}")
        if not MIN_TICK <= tick <= MAX_TICK:
            raise InputError(f"tick must be from {MIN_TICK} to {MAX_TICK} seconds, not {tick}")
        return cls(format=CURRENT_FORMAT, pace=pace, tick=tick, nodes={}, files=get_scenario_files(scenario))

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            config = msgspec.json.decode(read_file(path, 2 * MAX_DATA_BYTES), type=cls)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(f"{path} is not a valid roster: {error}") from None
        if config.format != CURRENT_FORMAT and config.encoded_genesis_config is not None:
            raise InputError(
                f"{path} was deployed by dcm 0.1.0 (format {config.format}), and this version runs only "
                f"format {CURRENT_FORMAT}: finish that run with dcm 0.1.0, or set up a new consortium with "
                "dcm consortium init and dcm deploy"
            )
        for name, endpoint in config.endpoints.items():
            validate_endpoint(f"{path}: {name}", endpoint)
        return config

    def write(self, path: Path) -> None:
        write_atomically(path, msgspec.json.format(msgspec.json.encode(self)) + b"\n")

    @property
    def endpoints(self) -> Mapping[str, str]:
        return {name: node.endpoint for name, node in self.nodes.items() if node.endpoint is not None}

    def with_nodes(self, identities: Mapping[str, str], endpoints: Mapping[str, str]) -> Self:
        nodes = {name: NodeConfig(identity, endpoints.get(name)) for name, identity in identities.items()}
        return msgspec.structs.replace(self, nodes=nodes)

    def verify_founders(self, first_round: Round) -> dict[str, Peer]:
        """Raises InputError unless the key that each founder has in the genesis signed its transport key."""
        founders = {}
        for name, key in first_round.keys.items():
            node = self.nodes.get(name, NodeConfig(""))
            scheme = first_round.scheme if name in first_round.roster.keys else Secp256k1Scheme()
            listed_key, _ = parse_identity(name, node.key, scheme)
            if listed_key != key:
                raise InputError(f"the key of {name} was changed after deployment")
            founders[name] = Peer(listed_key.transport_key, node.endpoint)
        return founders

    def with_deployment(self, genesis_config: GenesisConfig, scenario: Scenario) -> Self:
        return msgspec.structs.replace(
            self,
            format=CURRENT_FORMAT,
            contract=genesis_config.contract_address,
            encoded_genesis_config=encode(genesis_config),
            files=get_scenario_files(scenario),
        )

    def load_undeployed_scenario(self, origin: str) -> Scenario:
        """Load the scenario without verification: no genesis config commits to it yet."""
        return build_scenario(parse_toml(self._get_file(SCENARIO_FILE), origin), origin, self._get_file)

    def decode_genesis_config(self, origin: str) -> GenesisConfig:
        if self.encoded_genesis_config is None:
            raise InputError(f"{origin} is not deployed yet: run dcm deploy, then distribute the roster")
        try:
            return decode(self.encoded_genesis_config, GenesisConfig)
        except ProtocolViolation as error:
            raise InputError(f"{origin} was changed after deployment: {error.detail}") from None

    def load_deployment(self, origin: str) -> tuple[GenesisConfig, Scenario, Workload]:
        """Load the scenario, and verify it against the genesis config."""
        genesis_config = self.decode_genesis_config(origin)
        try:
            scenario, workload = load_verified_scenario(genesis_config, self._get_file, origin)
        except (AuditFinding, ProtocolViolation) as error:
            raise InputError(f"{origin} was changed after deployment: {error.detail}") from None
        endpoints = self.endpoints
        for name in list_listening_nodes(workload):
            if name not in endpoints:
                raise InputError(f"{origin}: {name} has no endpoint")
        return genesis_config, scenario, workload

    def _get_file(self, file_name: str) -> bytes:
        if file_name not in self.files:
            raise InputError(f"the roster does not contain the file {file_name!r}")
        return self.files[file_name]


def resolve_config_path(path: str | Path) -> Path:
    """`path` is roster.json, or the directory that contains it."""
    return Path(path, CONFIG_FILE) if Path(path).is_dir() else Path(path)


def read_genesis_config(path: str | Path) -> GenesisConfig:
    """The scenario is not loaded, so none of its plug-ins is needed."""
    config_path = resolve_config_path(path)
    return ConsortiumConfig.read(config_path).decode_genesis_config(str(config_path))


def read_genesis(path: str | Path) -> bytes:
    return read_genesis_config(path).genesis


def find_sample_codec(workload: Workload) -> SampleCodec | None:
    """Return None unless the scenario has a stream."""
    return getattr(workload, "sample_codec", None)


def list_aggregators(workload: Workload) -> list[str]:
    return list(name_founding_aggregators(len(workload.capacity)))


def list_listening_nodes(workload: Workload) -> list[str]:
    """Return the names of the nodes that need an endpoint."""
    return list_aggregators(workload) + [name for name, _ in workload.founders if workload.workers_are_peers]


def validate_endpoint(location: str, endpoint: str) -> None:
    """`location` prefixes the error message."""
    match = _ENDPOINT_PATTERN.fullmatch(endpoint)
    with suppress(ValueError):
        if match and 0 < int(match[2]) < 2**16 and (not match[1] or IPv6Address(match[1])):
            return
    raise InputError(
        f"{location}: {endpoint!r:.100} is not a valid endpoint: expected HOST:PORT or [IPV6_ADDRESS]:PORT"
    )
