"""Deploy a scenario's contract on a new embedded chain, and read it back with plain web3.py."""

import argparse

import dcm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scenario", nargs="?", default="paper", help="a built-in name, or a TOML file")
parser.add_argument("--out", help="a new directory, in which the chain is stored")
options = parser.parse_args()

try:
    with dcm.deploy(options.scenario, options.out) as deployment:
        ledger = deployment.contract
        print("contract   ", ledger.address)
        print("aggregators", *ledger.functions.aggregators().call())
        print("quorum     ", ledger.functions.quorum().call())
        print("workers    ", len(ledger.events.Registered.get_logs(from_block=0)))
        print("head       ", ledger.functions.head().call().hex())
except dcm.InputError as error:
    parser.error(str(error))
