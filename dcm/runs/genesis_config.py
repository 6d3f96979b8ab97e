"""The public parameters from which a run starts: its scenario, its keys and its signing domain."""

import hashlib
from collections.abc import Mapping
from copy import replace
from typing import Annotated, Literal, Self

import msgspec

from chain.types import StakeTerms
from dcm.consensus.quorum import Committee
from dcm.consensus.roster import Member, Registration, WorkerRoster
from dcm.consensus.round import Round
from dcm.consensus.stream import MAX_SAMPLE_SIZE, StreamTerms
from dcm.errors import ProtocolViolation
from dcm.messages.envelope import MAX_ENVELOPE_OVERHEAD, SigningDomain
from dcm.messages.format_1 import get_codec_type
from dcm.messages.keys import SignatureScheme, create_schemes
from dcm.messages.serialization import Count, Digest, WireStruct, encode
from dcm.scenarios.rule_digests import RuleDigest, check_rule_digests, describe_uncommitted_code
from dcm.storage.run_directory import CURRENT_FORMAT
from dcm.workload.protocols import Workload, get_stream_input
from dcm.workload.scenario import Scenario

Address = Annotated[bytes, msgspec.Meta(min_length=20, max_length=20)]
FileDigests = tuple[tuple[Annotated[str, msgspec.Meta(max_length=255)], Digest], ...]
"""The name and SHA-256 of scenario.toml, and of each data file."""

_AMOUNT_SIZE = 14
_Amount = Annotated[bytes, msgspec.Meta(min_length=_AMOUNT_SIZE, max_length=_AMOUNT_SIZE)]

_CACHED_ROUNDS = 4
"""The codec caches the verified signatures of about this many rounds."""
_MESSAGES_PER_AGGREGATOR = 4


def hash_files(files: Mapping[str, bytes]) -> FileDigests:
    return tuple((name, hashlib.sha256(content).digest()) for name, content in files.items())


class StoredStake(WireStruct, frozen=True):
    """The stake terms. Amounts are big-endian bytes, because MessagePack's integers end at 18 ether."""

    deposit: _Amount
    fee: _Amount
    exit_delay: Annotated[int, msgspec.Meta(ge=0, lt=2**32)]

    @classmethod
    def from_scenario(cls, scenario: Scenario) -> Self | None:
        stake = scenario.stake
        if not stake.deposit:
            return None
        return cls(stake.deposit.to_bytes(_AMOUNT_SIZE), stake.fee.to_bytes(_AMOUNT_SIZE), stake.exit_delay)

    def to_terms(self) -> StakeTerms:
        return StakeTerms(int.from_bytes(self.deposit), int.from_bytes(self.fee), self.exit_delay)


class GenesisConfig(WireStruct, frozen=True):
    format: Annotated[int, msgspec.Meta(ge=CURRENT_FORMAT, le=CURRENT_FORMAT)]
    domain: SigningDomain
    file_digests: FileDigests
    rule_digests: tuple[RuleDigest, ...]
    signature: Literal["dsa", "ed25519", "none"]
    ledger: Literal["embedded", "rpc", "none"]
    aggregators: tuple[Address, ...]
    founders: tuple[Registration, ...]
    genesis: Digest
    """The digest that round 0 builds on. It commits to everything above."""
    deployment_block: Count
    stake: StoredStake | None = None
    source: Annotated[bytes, msgspec.Meta(max_length=256)] = b""
    """The address of a stream's source. Every worker verifies each sample, and ECDSA is faster than DSA."""

    @property
    def stake_terms(self) -> StakeTerms | None:
        return self.stake.to_terms() if self.stake else None

    @property
    def contract_address(self) -> str | None:
        return None if self.ledger == "none" else f"0x{self.domain.contract.hex()}"

    def compute_scenario_digest(self) -> bytes:
        """It covers the format, so that no run can be presented for the audit of an earlier format."""
        terms = (self.format, self.file_digests, self.rule_digests, *([self.source] if self.source else []))
        return hashlib.sha256(encode(terms)).digest()

    def check_rules(self, scenario: Scenario) -> None:
        """Raises InputError unless the loaded plug-ins have the source that the run was made with."""
        check_rule_digests(scenario, self.rule_digests)

    def describe_uncommitted_rules(self, scenario: Scenario) -> list[str]:
        return describe_uncommitted_code(self.rule_digests)

    def compute_offchain_genesis(self) -> bytes:
        """The genesis of a run without a contract."""
        return hashlib.sha256(encode(replace(self, genesis=bytes(32)))).digest()

    def create_first_round(self, workload: Workload) -> Round:
        """Raises ProtocolViolation unless each node has a valid key of its own."""
        worker_scheme, aggregator_scheme = create_schemes(self.signature)
        computation = workload.create_computation()
        if not len(set(self.aggregators)) == len(self.aggregators) == len(workload.capacity):
            raise ProtocolViolation("membership", "each group of the scenario needs an aggregator of its own")
        if len({founder.public_key for founder in self.founders}) != len(self.founders):
            raise ProtocolViolation("membership", "two founders share a key")
        members = []
        for (name, group), founder in zip(workload.founders, self.founders, strict=True):
            if founder.proof:
                key = founder.verify_key(self.domain, worker_scheme)
            else:
                key = worker_scheme.load_public_key(founder.public_key)
            members.append(Member(name, group, key))

        messages_per_round = sum(workload.capacity) + _MESSAGES_PER_AGGREGATOR * len(self.aggregators)
        message_size = computation.max_result_size + 2 * MAX_ENVELOPE_OVERHEAD
        stream = self._create_stream_terms(workload, aggregator_scheme)
        if stream:  # each report carries the sample
            message_size += stream.max_sample_size
        codec = get_codec_type(self.format)(self.domain, _CACHED_ROUNDS * messages_per_round * message_size)
        aggregator_keys = [aggregator_scheme.load_public_key(address) for address in self.aggregators]
        roster = WorkerRoster(workload.capacity, workload.is_open).admit_members(members)
        committee = Committee(codec, aggregator_keys, scheme=aggregator_scheme, stream=stream)
        return Round(committee, worker_scheme, roster, computation, self.genesis)

    def _create_stream_terms(self, workload: Workload, scheme: SignatureScheme) -> StreamTerms | None:
        stream = get_stream_input(workload)
        if (stream is None) != (not self.source):
            raise ProtocolViolation("membership", "a run has a source exactly if its scenario has a stream")
        if stream is None:
            return None
        if self.source in (*self.aggregators, *(founder.public_key for founder in self.founders)):
            raise ProtocolViolation("membership", "the source shares its key with a founder")
        max_sample_size = min(stream.max_sample_size, MAX_SAMPLE_SIZE)
        return StreamTerms(scheme.load_public_key(self.source), max_sample_size, stream.timeout)
