"""The paper's experiment done naively: a web3 `transact()` per aggregator and round, and serial signatures.

It uses the same libraries as dcm. It omits the start-up, the solves, the screen and the vote.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from dcm.messages.keys import DsaScheme

AGGREGATORS, WORKERS_PER_GROUP, ENTRY_COUNT = 4, 5, 4
FIXED_POINT = 1e18
ABI = [
    {
        "type": "function",
        "name": "store",
        "stateMutability": "nonpayable",
        "inputs": [
            {"name": "round", "type": "uint256"},
            {"name": "result", "type": f"int256[{ENTRY_COUNT}]"},
        ],
        "outputs": [],
    }
]


def _assemble_contract() -> bytes:
    """A contract whose every call is `store`: storage[keccak(sender, round) + i] = result[i]."""
    from eth.vm import opcode_values as op

    code = [op.CALLER, op.PUSH0, op.MSTORE]  # memory[0:32] = sender
    code += [op.PUSH1, 4, op.CALLDATALOAD, op.PUSH1, 32, op.MSTORE]  # memory[32:64] = round
    code += [op.PUSH1, 64, op.PUSH0, op.SHA3]  # their hash, the first slot, stays on the stack
    for entry in range(ENTRY_COUNT):
        code += [op.PUSH1, 36 + 32 * entry, op.CALLDATALOAD]  # result[entry]
        code += [op.DUP2, op.PUSH1, entry, op.ADD, op.SSTORE]  # goes to the first slot + entry
    # The constructor returns the code, which follows its own 9 bytes.
    constructor = [op.PUSH1, len(code), op.DUP1, op.PUSH1, 9, op.PUSH0, op.CODECOPY, op.PUSH0, op.RETURN]
    return bytes(constructor + code)


def _time_rounds(round_count: int) -> float:
    from web3 import EthereumTesterProvider, Web3

    web3 = Web3(EthereumTesterProvider())
    accounts = web3.eth.accounts[:AGGREGATORS]
    creation = (
        web3.eth.contract(abi=ABI, bytecode=_assemble_contract())
        .constructor()
        .transact({"from": accounts[0]})
    )
    address = web3.eth.get_transaction_receipt(creation)["contractAddress"]
    assert address
    store = web3.eth.contract(address, abi=ABI).functions.store
    scheme, rng = DsaScheme(), np.random.default_rng(0)
    groups = {account: [scheme.generate_key() for _ in range(WORKERS_PER_GROUP)] for account in accounts}

    start = time.perf_counter()
    for round_number in range(round_count):
        for account, keys in groups.items():
            results = rng.random((WORKERS_PER_GROUP, ENTRY_COUNT))
            for key, result in zip(keys, results, strict=True):
                message = round_number.to_bytes(8) + result.tobytes()
                if not key.public.verify(message, key.sign(message)):
                    raise RuntimeError("a signature does not verify")
            blend = [int(FIXED_POINT * entry) for entry in results.mean(axis=0)]
            store(round_number, blend).transact({"from": account})
    seconds = time.perf_counter() - start

    first_slot = int.from_bytes(
        Web3.keccak(web3.codec.encode(["address", "uint256"], [account, round_number]))
    )
    if [
        int.from_bytes(web3.eth.get_storage_at(address, first_slot + entry)) for entry in range(ENTRY_COUNT)
    ] != blend:
        raise RuntimeError("the contract does not hold the last result")
    return seconds


def time_naive_baseline(round_count: int = 857) -> float:
    """In a process of its own, since importing py-evm raises the recursion limit of its process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_time_rounds, round_count).result()
