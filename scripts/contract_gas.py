"""Print the gas of each operation of the Ledger, as anvil's receipts give it under London rules."""

import argparse
from random import Random

from anvil_node import Anvil
from staked_ledger import DEPOSIT, EXIT_DELAY, StakedLedger
from web3 import HTTPProvider, Web3

import dcm
from dcm.consensus.record import Admission, Replacement
from dcm.messages.keys import keccak

DSA_KEY_SIZE, DSA_PROOF_SIZE = 256, 104
DETAILS_SIZE = 160


def create_body() -> bytes:
    """Return a record's body from the built-in scenario `paper`."""
    bodies = []
    with dcm.deploy(dcm.load("paper", {"rounds": 3, "signature": "none", "ledger": "none"})) as deployment:
        deployment.run(watch=lambda round_result: bodies.append(round_result.record.body))
    return bodies[-1]


def measure_gas(anvil: Anvil) -> dict[str, int]:
    web3, random, body = Web3(HTTPProvider(anvil.url)), Random(0), create_body()
    ledger = StakedLedger(web3, aggregator_count=4)
    receipts = {"deployment, 4 aggregators": ledger.deployment_receipt}
    receipts["deployment, 24 aggregators"] = StakedLedger(web3, aggregator_count=24).deployment_receipt

    public_key = random.randbytes(DSA_KEY_SIZE)
    key_digest, registration = keccak(public_key), (1, public_key, random.randbytes(DSA_PROOF_SIZE))
    receipts["`register`, a DSA key with a deposit"] = ledger.send_transaction(
        "register", [registration], value=DEPOSIT
    )
    ledger.submit_records([ledger.append_record([Admission("w1.6", 1, key_digest)], body=body)])
    receipts["`submit`, 1 record"] = ledger.submit_records([ledger.append_record(body=body)])
    receipts["`submit`, 64 records"] = ledger.submit_records(
        [ledger.append_record(body=body) for _ in range(64)]
    )
    replacement = Replacement(4, random.randbytes(20), random.randbytes(DETAILS_SIZE))
    receipts["`submit`, 1 record with a replacement"] = ledger.submit_records(
        [ledger.append_record(replaced=[replacement], body=body)]
    )

    receipts["`requestExit`"] = ledger.send_transaction("requestExit", key_digest)
    anvil.send_request("evm_increaseTime", EXIT_DELAY)
    receipts["`withdrawDeposit`"] = ledger.send_transaction("withdrawDeposit", key_digest)
    digests = [random.randbytes(32) for _ in range(2)]
    votes = [ledger.sign_vote(0, 1, digest) for digest in digests]
    receipts["`reportEquivocation`"] = ledger.send_transaction(
        "reportEquivocation", True, 1, 0, digests, votes
    )
    return {operation: receipt["gasUsed"] for operation, receipt in receipts.items()}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with Anvil("--hardfork", "london", save_interval=None) as anvil:
        gas_by_operation = measure_gas(anvil)
    print("| operation | gas |\n|---|---|")
    for operation, gas in gas_by_operation.items():
        print(f"| {operation} | {round(gas, -2):,} |")


if __name__ == "__main__":
    main()
