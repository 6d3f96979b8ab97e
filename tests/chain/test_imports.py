"""Which libraries each module loads, and their side effects on the process."""

import json
import os
import subprocess
import sys

from eth_account import Account


def run_program(program):
    environment = {name: value for name, value in os.environ.items() if name != "ECC_BACKEND_CLASS"}
    return subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)


def test_rpc_back_end_loads_neither_web3_nor_an_evm():
    output = run_program("import sys, chain.rpc, chain.client, chain.funding; print(*sys.modules)")
    assert {"chain.rpc", "web3", "eth", "eth_account", "eth_keyfile"} & {*output.split()} == {"chain.rpc"}


def test_embedded_back_end_defers_imports_and_preserves_the_recursion_limit():
    program = """
import sys
limit = sys.getrecursionlimit()
import chain.types, chain.backend
assert not {"eth_utils", "eth", "web3"} & set(sys.modules)
import chain.client
assert not {"eth", "web3", "urllib3"} & set(sys.modules)
import chain.embedded, eth_keys
assert not {"eth_tester", "web3", "eth_account", "urllib3"} & set(sys.modules)
assert type(eth_keys.keys.backend).__name__ == "Secp256k1Backend"
assert chain.embedded.EmbeddedChain.create(None).web3.eth.block_number == 0
print(sys.getrecursionlimit() - limit)
"""
    assert run_program(program) == "0\n"


def test_keystore_installs_the_ecc_back_end_and_preserves_the_environment_and_recursion_limit(tmp_path):
    keystore = tmp_path / "key.json"
    keystore.write_text(json.dumps(Account.encrypt(b"\x01" * 32, "password", iterations=2)))
    program = f"""
import os, pathlib, sys
os.environ["DCM_KEYSTORE_PASSWORD"] = "password"
before = sys.getrecursionlimit(), dict(os.environ)
from chain.funding import funding_key
funding_key("http://127.0.0.1:1", pathlib.Path({str(keystore)!r}))
import eth_keyfile.keyfile
assert type(eth_keyfile.keyfile.keys.backend).__name__ == "Secp256k1Backend"
print((sys.getrecursionlimit(), dict(os.environ)) == before)
"""
    assert run_program(program) == "True\n"
