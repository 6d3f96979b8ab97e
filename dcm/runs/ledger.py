"""A run's use of the chain: deploying, submitting rounds in the background, and reading them back.

Other packages take the chain's types from here, and never import `chain` themselves.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import batched
from typing import TYPE_CHECKING, Self

from chain import types as chain_types
from chain.accountability import get_current_aggregators as get_current_aggregators
from chain.accountability import get_replacements as get_replacements
from chain.accountability import has_equivocated as has_equivocated
from chain.accountability import report_equivocation
from chain.client import LedgerClient as LedgerClient
from chain.retries import call_with_retries, generate_attempts
from chain.stake import register_with_deposit, set_stake_terms
from chain.types import Admission as Admission
from chain.types import ChainError as ChainError
from chain.types import DeploymentParameters as DeploymentParameters
from chain.types import RoundEvent as RoundEvent
from chain.types import RpcTimeoutError as RpcTimeoutError
from chain.types import StakeTerms as StakeTerms
from dcm.consensus.faults import FaultKind, ProvenFault
from dcm.consensus.quorum import Committee
from dcm.consensus.record import Decision
from dcm.consensus.roster import Registration
from dcm.messages.envelope import MessageKind, decode_vote
from dcm.parallel import set_scheduling_policy
from dcm.runs.chain_endpoints import Chain, import_embedded_chain
from dcm.runs.genesis_config import GenesisConfig
from dcm.runs.genesis_terms import get_deployment_parameters, get_founder_admissions
from dcm.storage.run_directory import GENESIS_CONFIG_FILE, LEDGER_DIRECTORY, AuditFinding, RunDirectory
from dcm.workload.protocols import Workload

if TYPE_CHECKING:
    from web3.contract import Contract

type DecisionReader = Callable[[int], Decision]

BATCH_SIZE = 64
"""A background submission starts after this many rounds."""
MAX_ROUNDS_IN_MEMORY = 4 * BATCH_SIZE


def _convert_registration(registration: Registration) -> chain_types.Registration:
    return chain_types.Registration(
        registration.group, registration.public_key, registration.proof, registration.account
    )


def _convert_equivocation(fault: ProvenFault) -> chain_types.Equivocation:
    first, second = fault.messages
    first_vote, second_vote = decode_vote(first.payload), decode_vote(second.payload)
    return chain_types.Equivocation(
        is_commit=first.kind is MessageKind.COMMIT,
        round=fault.round,
        view=first_vote.view,
        digests=(first_vote.digest, second_vote.digest),
        signatures=(first.signature, second.signature),
    )


def _create_mismatch_finding(detail: str) -> AuditFinding:
    return AuditFinding(GENESIS_CONFIG_FILE, "deployment", detail)


def _require_block(chain: Chain, block_number: int) -> None:
    if (head := chain.get_block()) is None or head.number < block_number:
        raise ChainError(
            f"the node does not have block {block_number}, in which the Ledger was deployed: "
            "it is behind, or follows another chain"
        )


class LedgerConnection:
    """A run's contract on its chain."""

    def __init__(self, chain: Chain, client: LedgerClient) -> None:
        self.chain = chain
        self.client = client
        self.is_truncated = False
        """Whether the stored blocks of an embedded chain end in a partial block."""
        self._executor = self._background_executor = ThreadPoolExecutor(1, "dcm-ledger")
        self._pending_submission: Future[None] | None = None
        self._vote_faults: dict[bytes, ProvenFault] = {}
        """By signer. It is replaced, never modified: another thread iterates it."""
        self._reported_signers: set[bytes] = set()

    @classmethod
    def deploy(cls, config: GenesisConfig, chain: Chain, founder_count: int) -> Self:
        return cls(chain, LedgerClient.deploy(chain, get_deployment_parameters(config), founder_count))

    @classmethod
    def attach(cls, config: GenesisConfig, chain: Chain) -> Self:
        """Raises AuditFinding unless `chain` has a contract that was deployed for `config`."""
        domain = config.domain
        if chain.chain_id != domain.chain_id:
            raise _create_mismatch_finding(f"it is for chain {domain.chain_id}, not {chain.chain_id}")
        if config.ledger == "rpc":
            call_with_retries(lambda: _require_block(chain, config.deployment_block), chain.lag_timeout)
        client = LedgerClient(chain, domain.contract, config.deployment_block, config.format)
        if not client.is_genuine():
            raise _create_mismatch_finding(f"the chain has no Ledger at 0x{domain.contract.hex()}")
        deployed_parameters = client.get_deployment_parameters()._asdict()
        for name, value in get_deployment_parameters(config)._asdict().items():
            if value != deployed_parameters[name]:
                raise _create_mismatch_finding(f"its {name.replace('_', ' ')} is not the ledger's")
        if call_with_retries(client.get_genesis, chain.lag_timeout) != config.genesis:
            raise _create_mismatch_finding("its genesis is not the ledger's")
        return cls(chain, client)

    @classmethod
    def reopen(
        cls, config: GenesisConfig, directory: RunDirectory, progress: Callable[[int, int], None] | None
    ) -> Self:
        """Replay the embedded chain of a run directory. Raises AuditFinding."""
        directory.list_files(LEDGER_DIRECTORY)  # rejects links and special files
        try:
            chain = import_embedded_chain().reopen(directory.path / LEDGER_DIRECTORY, config.format, progress)
            if chain.contract != config.domain.contract:
                raise _create_mismatch_finding("its contract is not the ledger's")
            connection = cls.attach(config, chain)
        except ChainError as error:
            raise AuditFinding(LEDGER_DIRECTORY, "chain", str(error)) from None
        connection.is_truncated = chain.torn
        return connection

    def get_web3_contract(self) -> Contract:
        from eth_utils.address import to_checksum_address

        return self.chain.web3.eth.contract(
            to_checksum_address(self.client.address), abi=self.client.build.abi
        )

    def admit_founders(self, config: GenesisConfig, workload: Workload) -> None:
        self.register_workers(config.founders)
        if config.stake_terms:  # after the founders' registrations, which pay no deposit
            set_stake_terms(self.client, config.stake_terms)
        self.client.admit_founders(get_founder_admissions(config, workload))

    def check_registered(self, config: GenesisConfig) -> None:
        """Registrations are only logs, so their absence from an external node's answer proves nothing."""
        for _ in self.generate_attempts():
            if {*map(_convert_registration, config.founders)} <= {*self.client.get_registrations()}:
                return
        if config.ledger == "rpc":
            raise ChainError("the node returned no log of a founder's registration")
        raise _create_mismatch_finding("a founder's registration is not on the ledger")

    def generate_attempts(self) -> Iterator[None]:
        """Yield once, and again for as long as a node may lag."""
        return generate_attempts(self.chain.lag_timeout)

    def register_workers(
        self, registrations: Sequence[Registration], stake: StakeTerms | None = None
    ) -> None:
        """With `stake`, pay a deposit for each key that has none from this account."""
        converted = [_convert_registration(registration) for registration in registrations]
        if stake is None:
            self._executor.submit(self.client.submit_registrations, converted).result()
            return
        for registration in converted:
            self._executor.submit(register_with_deposit, self.client, registration, stake).result()

    def wait_until_idle(self) -> None:
        """Block until no background submission uses the client. Its error is raised by a later call."""
        if self._pending_submission:
            wait([self._pending_submission])

    def submit_rounds(self, first_round: int, round_count: int, read_decision: DecisionReader) -> None:
        """Submit the rounds in `range(first_round, round_count)`."""
        self.submit_decisions(map(read_decision, range(first_round, round_count)))

    def submit_decisions(self, decisions: Iterable[Decision]) -> None:
        records = (
            chain_types.CertifiedRecord(
                decision.proposal.record,
                decision.certificate.vote.view,
                tuple(signature for _, signature in decision.certificate.signatures),
            )
            for decision in decisions
        )
        for chunk in batched(records, MAX_ROUNDS_IN_MEMORY, strict=False):
            self.client.submit_records(chunk)

    def add_faults(self, faults: Iterable[ProvenFault], committee: Committee) -> None:
        """Queue the proofs of conflicting votes for `report_equivocations`. A repeated proof is ignored."""
        self._vote_faults = {
            committee.served_keys[fault.aggregator].data: fault
            for fault in faults
            if fault.kind is FaultKind.CONFLICTING_VOTES
        } | self._vote_faults

    def find_unreported_signers(self, round_count: int) -> list[bytes]:
        """The signers of the queued proofs of the first `round_count` rounds that the contract lacks."""
        unreported_signers = []
        for signer, fault in self._vote_faults.items():
            if fault.recorded_round < round_count and signer not in self._reported_signers:
                if has_equivocated(self.client, signer):
                    self._reported_signers.add(signer)
                else:
                    unreported_signers.append(signer)
        return unreported_signers

    def report_equivocations(self, round_count: int) -> None:
        """The chain must have `round_count` rounds, since a successor is unknown to it before its record."""
        for signer in self.find_unreported_signers(round_count):
            report_equivocation(self.client, _convert_equivocation(self._vote_faults[signer]))

    def lower_submission_priority(self) -> None:
        """Submit in idle processor time only, until a submission falls a whole batch behind."""
        self._background_executor = ThreadPoolExecutor(
            1, "dcm-ledger-idle", set_scheduling_policy, ("SCHED_IDLE",)
        )

    def submit_in_background(self, round_count: int, read_decision: DecisionReader) -> None:
        """Call this after each round. It raises the error of an earlier submission.

        It blocks only on a chain object that the caller shares.
        """
        if self._pending_submission and self._pending_submission.done():
            self._wait_for_submission()
        if round_count % BATCH_SIZE:
            return
        if self.chain.is_shared:
            self._submit_missing_rounds(round_count, read_decision)
        elif self._pending_submission:
            self._background_executor = self._executor
        else:
            self._pending_submission = self._background_executor.submit(
                self._submit_missing_rounds, round_count, read_decision
            )

    def flush_rounds(self, round_count: int, read_decision: DecisionReader) -> None:
        """Block until the chain has `round_count` rounds, and the conflicting votes that they prove."""
        self._wait_for_submission()
        self._reported_signers.clear()  # A reorganisation may have removed a report.
        self._executor.submit(self._submit_missing_rounds, round_count, read_decision).result()

    def read_summary_fields(self, round_count: int, is_external: bool) -> dict[str, int | str]:
        """The gas of `round_count` recorded rounds, and on an external chain the block of the last."""
        fields: dict[str, int | str] = {}
        if is_external and round_count:
            block = self.client.get_round_block(round_count - 1)
            fields = {"last_block": block.number, "last_block_hash": block.hash.hex()}
        return {"gas": self.client.get_gas_used(round_count), **fields}

    def close(self) -> None:
        self.wait_until_idle()
        self._executor.shutdown()
        self._background_executor.shutdown()
        self.chain.close()

    def _wait_for_submission(self) -> None:
        submission, self._pending_submission = self._pending_submission, None
        if submission:
            submission.result()

    def _submit_missing_rounds(self, round_count: int, read_decision: DecisionReader) -> None:
        # Start at the chain's own count: others may have submitted, and a restarted node may lack rounds.
        self.submit_rounds(self.client.rounds(), round_count, read_decision)
        self.report_equivocations(round_count)
