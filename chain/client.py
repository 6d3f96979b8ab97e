"""The client of the Ledger contract, on any back end."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from chain.abi import decode_string
from chain.backend import Backend, Block, Log, RevertError
from chain.batching import (
    estimate_founder_gas,
    estimate_registration_gas,
    split_into_batches,
    split_records,
)
from chain.builds import ContractBuild, get_build, identify_build
from chain.log_cursor import get_unread_range
from chain.retries import generate_attempts
from chain.types import (
    Admission,
    CertifiedRecord,
    ChainError,
    DeploymentParameters,
    Registration,
    RoundEvent,
    RpcTimeoutError,
)


class _RoundLocation(NamedTuple):
    """An entry of the round index, without which every `round(k)` would scan the whole chain."""

    digest: bytes
    block_number: int
    transaction_hash: bytes


class LedgerClient:
    """One deployed Ledger. Every failure raises `ChainError`. Not thread-safe.

    `block` is the number of the deployment block; passing it avoids a search. `format` selects the contract
    build of that stored format; with None, the build is identified from the deployment transaction.

    A long list is sent in several transactions. If one fails, the earlier ones remain in effect. Other
    accounts may write to the same Ledger and the chain may be reorganised: every result reflects the current
    chain.
    """

    def __init__(
        self, backend: Backend, address: bytes, block: int | None = None, format: int | None = None
    ) -> None:
        self.address = address
        self.backend = backend
        self._deployment_block = block
        self._required_format = format
        self._build = None if format is None else get_build(format)
        self._round_index: list[_RoundLocation] = []
        self._round_cursor = 0
        self._resume_blocks: dict[int, int] = {}
        """The round after the last that `iterate_rounds` yielded, and the block from which to search it."""
        self._admissions_by_key: dict[bytes, set[Admission]] = {}
        self._admission_cursor = 0
        self._admission_round_count = 0

    @classmethod
    def deploy(cls, backend: Backend, parameters: DeploymentParameters, founder_count: int) -> Self:
        """Deploy the current format's build."""
        build = get_build()
        with _translate_revert(build, "deployment"):
            contract = backend.deploy_contract(build.encode_deployment(parameters, founder_count))
        return cls(backend, contract.address, contract.block_number, build.format)

    @property
    def build(self) -> ContractBuild:
        """The contract's build. If it cannot be identified, the current one; `is_genuine` is then false."""
        if self._build is None:
            try:
                self._build = self._identify_build() or get_build()
            except RpcTimeoutError:
                raise
            except ChainError:  # A node that cannot serve the deployment may still serve calls and logs.
                self._build = get_build()
        return self._build

    @property
    def format(self) -> int:
        return self.build.format

    @property
    def block(self) -> int:
        """The number of the deployment block, where every scan starts. 0 if it cannot be found."""
        if self._deployment_block is None:
            self.call_function("runId")  # Raises if the address has no Ledger, so that 0 is not cached.
        if self._deployment_block is None:  # Identifying the build for that call may have found it.
            self._deployment_block = self.backend.find_deployment_block(self.address) or 0
        return self._deployment_block

    def is_genuine(self) -> bool:
        """Whether a transaction deployed an accepted build at this address, and not before `block`.

        Comparing the runtime code is insufficient: another constructor can deploy identical code with
        different signers in storage and forged rounds in the logs.
        """
        if (build := self._identify_build()) is None:
            return False
        self._build = build
        return True

    def submit_registrations(self, registrations: Sequence[Registration]) -> None:
        """Publish requests for admission. Each proof names an account, which must be the sender."""
        for registration in registrations:
            if registration.account != self.backend.account:
                raise ChainError(
                    f"a registration for account 0x{registration.account.hex()} "
                    f"cannot be sent from 0x{self.backend.account.hex()}"
                )
        for batch in split_into_batches(registrations, estimate_registration_gas):
            requests = [(request.group, request.public_key, request.proof) for request in batch]
            self.send_transaction("register", requests)

    def admit_founders(self, founders: Sequence[Admission]) -> None:
        """Admit the next founders. Only the deployer is authorised."""
        for batch in split_into_batches(founders, estimate_founder_gas):
            self.send_transaction("found", batch)

    def submit_records(self, records: Sequence[CertifiedRecord]) -> None:
        """Record consecutive rounds. Rounds that are already recorded are skipped, so a retry is safe."""
        for batch in split_records(records):
            encoded_records = [certified_record.record for certified_record in batch]
            self.send_transaction("submit", encoded_records, batch[-1].view, batch[-1].signatures)

    def get_deployment_parameters(self) -> DeploymentParameters:
        return DeploymentParameters(
            run_id=self.call_function("runId")[0],
            scenario_digest=self.call_function("scenarioDigest")[0],
            aggregators=self.get_addresses("aggregators"),
            scheme=self.call_function("scheme")[0],
        )

    def get_addresses(self, function: str) -> tuple[bytes, ...]:
        """Call a view `function` that returns `address[]`."""
        return tuple(bytes.fromhex(address[2:]) for address in self.call_function(function)[0])

    def get_registrations(self) -> list[Registration]:
        """Return all registrations in order. They are unverified, and may contain duplicates."""
        return self.get_new_registrations(0)[0]

    def get_new_registrations(self, cursor: int) -> tuple[list[Registration], int]:
        """Return the registrations after `cursor`, and the next cursor. The initial cursor is 0.

        A cursor is not a block number. If a reorganisation removed its block, all registrations are returned.
        """
        unread = get_unread_range(self.backend, self.block, cursor)
        logs = self.get_logs("Registered", unread.from_block, unread.to_block)
        return [self.build.decode_registration(log) for log in logs], unread.cursor

    def get_founders(self) -> list[Admission]:
        expected_count = self.call_function("founderCount")[0] if self.rounds() else 0
        logs = self.get_logs("FoundersSeated", self.block)
        founders = [founder for log in logs for founder in self.build.decode_founders(log)]
        if len(founders) < expected_count:
            raise ChainError(f"the node returned the logs of {len(founders)} of {expected_count} founders")
        return founders

    def find_admission(self, key_hash: bytes) -> Admission | None:
        """Return the admission, silenced or not, of the public key whose keccak256 is `key_hash`."""
        unread = get_unread_range(self.backend, self.block, self._admission_cursor)
        if unread.from_block <= unread.to_block:
            if unread.is_reset or not self._admission_round_count:
                self._admission_round_count = 0
                self._add_admissions(self.get_founders())
            self._update_round_index()
            for event in self.iterate_rounds(self._admission_round_count):
                self._add_admissions(event.admitted)
                self._admission_round_count = event.round + 1
        self._admission_cursor = unread.cursor
        # An event also lists admissions that the contract ignored, and a reorganisation may have removed it.
        for admission in self._admissions_by_key.get(key_hash, ()):
            if self.call_function("seatOf", admission.worker) == (admission.group, admission.key):
                return admission
        return None

    def get_genesis(self) -> bytes:
        """Return the `previous` of round 0. Raises `ChainError` until all founders are admitted."""
        return bytes(self.call_function("genesis")[0])

    def get_head(self) -> bytes:
        return bytes(self.call_function("head")[0])

    def rounds(self) -> int:
        """Return the number of recorded rounds. A reorganisation can lower it: resubmit from that round."""
        return int(self.call_function("rounds")[0])

    def is_finished(self) -> bool:
        return bool(self.call_function("finished")[0])

    def get_silenced_workers(self) -> dict[str, int]:
        """Return the round in which each silenced worker was silenced, from the contract's state."""
        workers, round_numbers = self.call_function("silencedWorkers")
        return dict(zip(map(decode_string, workers), round_numbers, strict=True))

    def get_record_digests(self) -> list[bytes]:
        """Return the digest of each record, in round order."""
        self._update_round_index()
        return [location.digest for location in self._round_index]

    def round(self, k: int) -> RoundEvent:
        if (event := self._read_indexed_round(k)) is None:
            self._update_round_index()
            event = self._read_indexed_round(k)
        if event is None and 0 <= k < len(self._round_index):
            raise _create_missing_log_error(k, len(self._round_index))
        if event is None:
            raise ChainError(f"round {k} is not on the ledger, which has {len(self._round_index)} rounds")
        return event

    def iterate_rounds(self, first_round: int = 0) -> Iterator[RoundEvent]:
        """Yield the rounds from `first_round` on, in one pass over the chain."""
        from_block = self._resume_blocks.get(first_round, self.block)
        if first_round > 0 and self._round_index:
            self._update_round_index()
            if self._round_index:
                from_block = self._round_index[:first_round][-1].block_number
        next_round = max(first_round, 0)
        for _ in generate_attempts(self.backend.lag_timeout):
            if next_round >= (round_count := self.rounds()):
                return
            for log in self._iterate_round_logs(next_round, from_block):
                next_round, from_block = next_round + 1, log.block_number
                self._resume_blocks = {next_round: from_block}
                yield self.build.decode_round(log)
            if next_round >= round_count:
                return
            from_block = self.block  # A reorganisation may have moved the round to an earlier block.
        raise _create_missing_log_error(next_round, round_count)

    def get_round_block(self, round_number: int) -> Block:
        """Return the block that recorded a round. A node that lacks the round is given time to catch up."""
        for _ in generate_attempts(self.backend.lag_timeout):
            self._update_round_index(round_number + 1)
            if block := self.backend.get_block(self._round_index[round_number].block_number):
                return block
        raise ChainError(f"the node does not have the block of round {round_number}")

    def get_gas_used(self, min_round_count: int = 0) -> int:
        """Return the total gas of the transactions that recorded rounds."""
        return sum(self.get_gas_by_transaction(min_round_count).values())

    def get_gas_by_transaction(self, min_round_count: int = 0) -> dict[int, int]:
        """Return the gas of each transaction that recorded rounds, keyed by its last round."""
        self._update_round_index(min_round_count)
        last_rounds = {location.transaction_hash: index for index, location in enumerate(self._round_index)}
        return {
            round_number: self.backend.get_gas_used(transaction_hash)
            for transaction_hash, round_number in last_rounds.items()
        }

    def get_logs(
        self, event: str, from_block: int, to_block: int | None = None, indexed_values: Sequence[bytes] = ()
    ) -> Iterator[Log]:
        topics = (self.build.codec.compute_signature_hash(event), *indexed_values)
        return self.backend.get_logs(self.address, topics, from_block, to_block)

    def call_function(self, function: str, *arguments: object) -> tuple[Any, ...]:
        codec = self.build.codec
        with _translate_revert(self.build, function):
            output = self.backend.call_contract(self.address, codec.encode_call(function, *arguments))
        return codec.decode_result(function, output)

    def send_transaction(self, function: str, *arguments: object, value: int = 0) -> None:
        """Execute a function of the contract, and pay it `value` wei."""
        data = self.build.codec.encode_call(function, *arguments)
        with _translate_revert(self.build, function):
            self.backend.send_transaction(self.address, data, value)

    def _identify_build(self) -> ContractBuild | None:
        creation_code = None
        if self._deployment_block is not None:
            creation_code = self.backend.get_creation_code(self.address, self._deployment_block)
        if creation_code is None:
            block_number = self.backend.find_deployment_block(self.address)
            if block_number is None or block_number < (self._deployment_block or 0):
                return None
            self._deployment_block = block_number
            creation_code = self.backend.get_creation_code(self.address, block_number)
        return None if creation_code is None else identify_build(creation_code, self._required_format)

    def _update_round_index(self, min_round_count: int = 0) -> None:
        """The logs are compared with the contract's count, because a node may omit some without an error."""
        index = self._round_index
        for _ in generate_attempts(self.backend.lag_timeout):
            round_count = max(self.rounds(), min_round_count)
            unread = get_unread_range(self.backend, self.block, self._round_cursor)
            if unread.is_reset:
                index.clear()
            self._round_cursor = unread.cursor
            if len(index) < round_count:
                from_block = index[-1].block_number if index else self.block
                for log in self._iterate_round_logs(len(index), from_block, unread.to_block):
                    index.append(_RoundLocation(log.topics[2], log.block_number, log.transaction_hash))
            if len(index) >= round_count:
                return
        raise _create_missing_log_error(len(index), round_count)

    def _iterate_round_logs(
        self, next_round: int, from_block: int, to_block: int | None = None
    ) -> Iterator[Log]:
        """Yield the logs of consecutive rounds from `next_round` on, up to the first that the node omits."""
        for log in self.get_logs("RoundRecorded", from_block, to_block):
            if (round_number := int.from_bytes(log.topics[1])) > next_round:
                return
            if round_number == next_round:
                next_round += 1
                yield log

    def _add_admissions(self, admissions: Sequence[Admission]) -> None:
        for admission in admissions:
            self._admissions_by_key.setdefault(admission.key, set()).add(admission)

    def _read_indexed_round(self, round_number: int) -> RoundEvent | None:
        if not 0 <= round_number < len(self._round_index):
            return None
        block_number = self._round_index[round_number].block_number
        logs = self.get_logs("RoundRecorded", block_number, block_number, [round_number.to_bytes(32)])
        return next(map(self.build.decode_round, logs), None)


@contextmanager
def _translate_revert(build: ContractBuild, operation: str) -> Iterator[None]:
    """Replace a `RevertError` by a `ChainError` with the decoded reason."""
    try:
        yield
    except RevertError as error:
        reason = build.codec.describe_revert(error.data)
        raise ChainError(f"the ledger rejected {operation}: {reason}") from None


def _create_missing_log_error(round_number: int, round_count: int) -> ChainError:
    return ChainError(
        f"the node returned no log of round {round_number}, although {round_count} rounds were recorded: "
        "it is behind, or omits logs"
    )
