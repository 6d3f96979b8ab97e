from pathlib import Path

import pytest
from eth_account import Account
from eth_utils import keccak

from chain import accountability
from chain.client import LedgerClient
from chain.embedded import EmbeddedChain
from chain.stake import get_stake_terms
from chain.types import ChainError, Equivocation, Replacement
from tests.chain.consortium import Consortium


def test_records_across_two_replacements_are_submitted_in_one_call_and_again():
    consortium = Consortium()
    ledger, founders = consortium.ledger, consortium.parameters.aggregators
    records, expected = [consortium.certify_next_record()], {}
    for round_number in (1, 3):
        successor = Account.from_key(keccak(100 + round_number))
        address = bytes.fromhex(successor.address[2:])
        expected[round_number] = (Replacement(2, address, b"\xff" * round_number),)
        records.append(consortium.certify_next_record(replaced=expected[round_number]))
        consortium.signers[1] = successor
        records.append(consortium.certify_next_record())

    ledger.submit_records(records[:2])
    ledger.submit_records(records)
    ledger.submit_records(records)
    assert ledger.get_record_digests() == [keccak(certified.record) for certified in records]
    assert accountability.get_replacements(ledger) == expected
    assert accountability.get_current_aggregators(ledger) == (founders[0], address, *founders[2:])
    assert ledger.get_deployment_parameters() == consortium.parameters


def test_only_conflicting_votes_of_one_phase_are_recorded():
    consortium = Consortium()
    ledger, address = consortium.ledger, consortium.parameters.aggregators[2]
    digests = (keccak(b"a"), keccak(b"b"))

    def create_equivocation(*phases):
        votes = zip(phases, digests, strict=True)
        signatures = [
            consortium.sign_vote(consortium.signers[2], phase, 7, 1, digest) for phase, digest in votes
        ]
        return Equivocation(False, 7, 1, digests, tuple(signatures))

    with pytest.raises(ChainError, match="DifferentSigners"):
        accountability.report_equivocation(ledger, create_equivocation("PREPARE", "COMMIT"))
    assert not accountability.has_equivocated(ledger, address)
    accountability.report_equivocation(ledger, create_equivocation("PREPARE", "PREPARE"))
    assert accountability.has_equivocated(ledger, address)
    assert accountability.get_equivocators(ledger, [address, bytes(20)]) == {address: 7}


def test_format_1_ledger_has_no_replacements_equivocators_or_stake():
    chain = EmbeddedChain.reopen(Path(__file__).parents[1] / "runs/formats/1/znn/ledger")
    ledger = LedgerClient(chain, chain.contract)
    aggregators = ledger.get_deployment_parameters().aggregators
    assert accountability.get_current_aggregators(ledger) == aggregators
    assert (
        accountability.get_replacements(ledger) == accountability.get_equivocators(ledger, [bytes(20)]) == {}
    )
    assert not accountability.has_equivocated(ledger, aggregators[0])
    assert get_stake_terms(ledger) is None
