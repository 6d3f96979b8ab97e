"""Small runs on an external chain."""

import json

import dcm
from chain.abi import ABI
from chain.rpc import RpcChain

ROUND_COUNT = 5


def load_scenario(ledger="embedded", **overrides):
    groups = [{"model": "znn1", "workers": 1}] * 4
    keys = {"rounds": ROUND_COUNT, "signature": "ed25519", "groups": groups, "ledger": ledger}
    return dcm.load("paper", keys | overrides)


def read_summary(run_directory):
    return json.loads((run_directory / "summary.json").read_text())


def read_round_events(web3, address):
    return web3.eth.contract(web3.to_checksum_address(address), abi=ABI).events.RoundRecorded.get_logs(
        from_block=0
    )


def sum_gas(web3, address):
    """The gas of the transactions that recorded rounds, through web3.py alone."""
    hashes = {event.transactionHash for event in read_round_events(web3, address)}
    return sum(web3.eth.get_transaction_receipt(transaction_hash).gasUsed for transaction_hash in hashes)


def connect_web3(node):
    return RpcChain(node.url).web3
