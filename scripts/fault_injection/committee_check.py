"""Checks a run's certificates against a model of the committee that is independent of dcm's."""

from collections.abc import Iterable, Iterator

from eth_abi.abi import decode, encode

from dcm.consensus.record import Decision
from dcm.messages.keys import Secp256k1Scheme, keccak
from dcm.runs.genesis_config import GenesisConfig

_VOTE_TYPES = ("string", "uint256", "address", "bytes32", "uint64", "uint64", "bytes32")
_RECORD_TYPES = (
    "uint64",
    "bytes32",
    "bool",
    "(string,uint16,bytes32)[]",
    "string[]",
    "(uint16,address,bytes)[]",
    "bytes32",
    "bytes",
)


def find_committee_violations(config: GenesisConfig, decisions: Iterable[Decision]) -> Iterator[str]:
    """Yield a description of each certificate without a quorum of its epoch, and of each reused address."""
    addresses, served_addresses = list(config.aggregators), set(config.aggregators)
    max_faulty, domain = (len(addresses) - 1) // 3, config.domain
    for round_number, decision in enumerate(decisions):
        record, certificate = decision.proposal.record, decision.certificate
        values = (
            "COMMIT",
            domain.chain_id,
            domain.contract,
            domain.run_id,
            round_number,
            certificate.vote.view,
        )
        vote = encode(_VOTE_TYPES, (*values, keccak(record)))
        unused_keys = [Secp256k1Scheme().load_public_key(address) for address in addresses]
        for _, signature in certificate.signatures:
            if key := next((key for key in unused_keys if key.verify(vote, signature)), None):
                unused_keys.remove(key)
        vote_count = len(addresses) - len(unused_keys)
        if 2 * vote_count - len(addresses) <= max_faulty:  # two such sets need not share an honest member
            yield f"certificate: round {round_number} has only {vote_count} votes of its committee"
        for group, successor, _ in decode(_RECORD_TYPES, record)[5]:
            addresses[group - 1] = address = bytes.fromhex(successor.removeprefix("0x"))
            if address in served_addresses:
                yield f"replacement: round {round_number} appoints {successor} for the second time"
            served_addresses.add(address)
