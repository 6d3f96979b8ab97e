"""Reads the genesis config and the summary of a format 1 run directory. Nothing writes that format."""

import hashlib
from collections.abc import Mapping
from copy import replace
from typing import Any, Literal, override

from dcm.consensus.roster import Registration
from dcm.messages.envelope import SigningDomain
from dcm.messages.serialization import Count, Digest, WireStruct, decode, encode
from dcm.runs.genesis_config import Address, FileDigests, GenesisConfig
from dcm.scenarios.plugins import get_user_rules
from dcm.workload.scenario import Scenario

_ABSENT_SUMMARY_KEYS = ("genesis", "faulty_aggregators")


def omit_later_fields(fields: Mapping[str, Any], stored_format: int) -> dict[str, Any]:
    """Return the summary fields that `stored_format` has."""
    return {
        key: value for key, value in fields.items() if stored_format > 1 or key not in _ABSENT_SUMMARY_KEYS
    }


class _StoredGenesisConfig(WireStruct, frozen=True):
    """Exactly the fields of format 1, in their order: the genesis of a run without a ledger hashes them."""

    domain: SigningDomain
    file_digests: FileDigests
    signature: Literal["dsa", "ed25519", "none"]
    ledger: Literal["embedded", "rpc", "none"]
    aggregators: tuple[Address, ...]
    founders: tuple[Registration, ...]
    genesis: Digest
    deployment_block: Count


def _get_stored_fields(config: GenesisConfig | _StoredGenesisConfig) -> dict[str, Any]:
    return {name: getattr(config, name) for name in _StoredGenesisConfig.__struct_fields__}


class _Format1GenesisConfig(GenesisConfig, frozen=True):
    @override
    def compute_scenario_digest(self) -> bytes:
        return hashlib.sha256(encode(self.file_digests)).digest()

    @override
    def check_rules(self, scenario: Scenario) -> None:
        """Format 1 has no digests of plug-ins."""

    @override
    def describe_uncommitted_rules(self, scenario: Scenario) -> list[str]:
        return (
            ["That the plug-ins are the code that ran: format 1 has no digests."]
            if get_user_rules(scenario)
            else []
        )

    @override
    def compute_offchain_genesis(self) -> bytes:
        stored_config = replace(_StoredGenesisConfig(**_get_stored_fields(self)), genesis=bytes(32))
        return hashlib.sha256(encode(stored_config)).digest()


def decode_genesis_config(data: bytes) -> GenesisConfig:
    return _Format1GenesisConfig(
        format=1, rule_digests=(), **_get_stored_fields(decode(data, _StoredGenesisConfig))
    )
