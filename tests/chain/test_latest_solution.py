import hashlib
import json
import math
import random
import struct
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from eth_abi import encode
from web3.exceptions import ContractCustomError

import dcm
from chain.types import ChainError
from tests.chain.consortium import Consortium
from tests.chain.runs import connect_web3, load_scenario

CONSUMER_PATH = Path(__file__).parents[2] / "examples" / "SolutionConsumer.sol"
BODY_TYPES = ["uint32", "uint32", "bytes", "bytes", "bytes", "string[]", "bytes32", "bytes"]


def encode_body(entries, weights=(0, 0, 0, 0, 1)):
    arrays = [struct.pack(f"<{len(values)}d", *values) for values in (entries, weights, weights)]
    return encode(BODY_TYPES, [len(entries), 1, *arrays, [], bytes(32), b""])


def submit_bodies(consortium, *bodies):
    records = [consortium.certify_next_record(body) for body in bodies]
    consortium.ledger.submit_records(records)
    return records


def read_solution(consortium):
    return consortium.ledger.call_function("getLatestSolution")


def convert_to_fixed_point(value):
    return int(math.copysign(1, value)) * math.floor(abs(Fraction(value)) * 10**18 + Fraction(1, 2))


def test_entries_are_exactly_rounded():
    rng, consortium = random.Random(0), Consortium()
    limits = [
        0.0,
        -0.0,
        5e-324,
        4.9e-19,
        -5.1e-19,
        2.0**-19,
        2.0**52,
        2.0**51,
        math.nextafter(-(2.0**195), 0),
    ]
    entries = limits + [rng.uniform(-1, 1) * 2.0 ** rng.randint(-70, 190) for _ in range(64 - len(limits))]
    submit_bodies(consortium, encode_body(entries))
    assert list(read_solution(consortium)[2]) == list(map(convert_to_fixed_point, entries))


@pytest.mark.parametrize("entry", [math.nan, -math.inf, 2.0**195])
def test_an_entry_out_of_range_fails_the_view_only(entry):
    consortium = Consortium()
    submit_bodies(consortium, encode_body([1, entry]))
    with pytest.raises(ChainError, match=r"EntryOutOfRange\((index=)?1\)"):
        read_solution(consortium)
    submit_bodies(consortium, encode_body([1, 2]))
    assert read_solution(consortium)[2] == (10**18, 2 * 10**18)


def test_a_round_without_a_step_does_not_refresh_the_solution():
    consortium, no_step = Consortium(), encode_body([2], [0] * 5)
    records = submit_bodies(consortium, encode_body([1]), encode_body([2]), no_step)
    expected = (1, consortium.chain.get_block().number + 1, (2 * 10**18,))
    assert read_solution(consortium) == expected
    consortium.ledger.submit_records([*records, consortium.certify_next_record(no_step)])
    assert (consortium.ledger.rounds(), read_solution(consortium)) == (4, expected)


@pytest.mark.parametrize("body", [b"", encode_body([1] * 65), encode_body([1], []), encode_body([1], [0])])
def test_a_run_without_a_readable_solution_is_recorded(body):
    consortium = Consortium()
    submit_bodies(consortium, body, body)
    with pytest.raises(ChainError, match="NoSolution"):
        read_solution(consortium)


def test_no_malformed_body_blocks_its_round():
    rng, consortium, body = random.Random(0), Consortium(), encode_body([1, 2])
    for _ in range(40):
        offset = 32 * rng.choice([2, 3, 8, 10])  # the offsets and lengths of the solution and the weights
        word = rng.choice([2**256 - 1, 2**256 - 32, len(body) - rng.randrange(40), rng.randrange(len(body))])
        changed = body[:offset] + word.to_bytes(32) + body[offset + 32 :]
        submit_bodies(consortium, changed[: rng.choice([len(body), rng.randrange(len(body))])])
    assert consortium.ledger.rounds() == 40


def test_the_example_consumer_reads_a_run_until_it_is_stale(anvil):
    artifact = json.loads(CONSUMER_PATH.with_suffix(".json").read_text())
    assert artifact["sources"] == {CONSUMER_PATH.name: hashlib.sha256(CONSUMER_PATH.read_bytes()).hexdigest()}
    result, web3 = dcm.run(load_scenario(anvil.url, rounds=5)), connect_web3(anvil)
    factory = web3.eth.contract(abi=artifact["abi"], bytecode=artifact["bytecode"])
    constructor = factory.constructor(web3.to_checksum_address(result.summary["contract"]), 600)
    receipt = web3.eth.wait_for_transaction_receipt(constructor.transact({"from": web3.eth.accounts[1]}))
    read_entry = factory(receipt["contractAddress"]).functions.readEntry
    for index, entry in enumerate(np.ravel(result.solution[-1]).tolist()):
        assert read_entry(index).call() == [4, convert_to_fixed_point(entry)]
    anvil.send_request("evm_increaseTime", 601)
    anvil.send_request("evm_mine")
    with pytest.raises(
        ContractCustomError, match=web3.keccak(text="StaleSolution(uint64,uint256)")[:4].hex()
    ):
        read_entry(0).call()
