"""A Ledger with stake on any web3.py connection, whose aggregators certify any record. For scripts only."""

from collections.abc import Sequence
from typing import Any

from eth_abi.abi import encode
from web3 import Web3
from web3.types import TxReceipt, Wei

from chain.builds import get_build
from dcm.consensus.record import Admission, Record, Replacement
from dcm.messages.keys import Secp256k1Scheme, keccak

DEPOSIT, FEE, EXIT_DELAY = 10**15, 10**13, 60
_RUN_ID = keccak(b"run")
_VOTE_TYPES = ("string", "uint256", "address", "bytes32", "uint64", "uint64", "bytes32")


class StakedLedger:
    """Sends from the node's first account. A transaction that fails raises RuntimeError."""

    def __init__(self, web3: Web3, aggregator_count: int) -> None:
        self.web3 = web3
        self.account = web3.eth.accounts[0]
        self.keys = [Secp256k1Scheme().generate_key() for _ in range(aggregator_count)]
        build, addresses = get_build(), [key.public.data for key in self.keys]
        factory = web3.eth.contract(abi=build.abi, bytecode=build.bytecode)
        self.deployment_receipt = self._transact(factory.constructor(_RUN_ID, _RUN_ID, addresses, b"dsa", 1))
        contract = factory(self.deployment_receipt["contractAddress"])
        self.address, self.functions = contract.address, contract.functions
        self.send_transaction("setStakeTerms", DEPOSIT, FEE, EXIT_DELAY)
        self.send_transaction("found", [Admission("founder", 1, _RUN_ID)])
        self._round_count, self._head = 0, self.functions.head().call()

    def send_transaction(self, function: str, *arguments: object, value: int = 0) -> TxReceipt:
        return self._transact(self.functions[function](*arguments), value)

    def append_record(
        self,
        admitted: Sequence[Admission] = (),
        silenced: Sequence[str] = (),
        replaced: Sequence[Replacement] = (),
        body: bytes = b"",
        is_final: bool = False,
    ) -> bytes:
        """Return the next encoded record, without submitting it."""
        fields = (admitted, silenced, replaced, keccak(body), body)
        record = Record(self._round_count, self._head, is_final, *fields).encode()
        self._round_count, self._head = self._round_count + 1, keccak(record)
        return record

    def sign_vote(self, index: int, round_number: int, digest: bytes) -> bytes:
        """Return the COMMIT vote of the aggregator `index` in view 0."""
        domain = (self.web3.eth.chain_id, self.address, _RUN_ID)
        return self.keys[index].sign(encode(_VOTE_TYPES, ("COMMIT", *domain, round_number, 0, digest)))

    def submit_records(self, records: Sequence[bytes]) -> TxReceipt:
        """`records` must end with the record that was appended last."""
        signer_indices = range(self.functions.quorum().call())
        votes = [self.sign_vote(index, self._round_count - 1, self._head) for index in signer_indices]
        return self.send_transaction("submit", records, 0, votes)

    def _transact(self, call: Any, value: int = 0) -> TxReceipt:
        # A fixed limit avoids the estimation, which executes the transaction many times.
        transaction_hash = call.transact({"from": self.account, "value": Wei(value), "gas": 2**24})
        receipt = self.web3.eth.wait_for_transaction_receipt(transaction_hash)
        if not receipt["status"]:
            raise RuntimeError(f"the transaction failed: {call!r:.200}")
        return receipt
