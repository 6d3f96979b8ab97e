"""Compile contracts/ into the current format's artifact in the `chain` package, and the example consumer.

Requires `npm ci` in contracts/, which installs OpenZeppelin's library and the compiler.
"""

import argparse
import hashlib
import json
import re
import sys
import tomllib
from pathlib import Path

import solcx
from solcx.exceptions import SolcError

from chain.abi import CURRENT_FORMAT

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
CONTRACTS_DIRECTORY = REPOSITORY_ROOT / "contracts"
NODE_MODULES = CONTRACTS_DIRECTORY / "node_modules"
ARTIFACT_PATH = REPOSITORY_ROOT / "chain" / "artifacts" / str(CURRENT_FORMAT) / "Ledger.json"
CONSUMER_PATH = REPOSITORY_ROOT / "examples" / "SolutionConsumer.sol"

PACKAGE_IMPORT_PATTERN = re.compile(r'^import .*"(@[^"]+)";', re.MULTILINE)


def read_sources() -> dict[str, str]:
    """Return the project's Solidity files and the npm files that they import directly, by import path."""
    sources = {path.name: path.read_text("utf-8") for path in sorted(CONTRACTS_DIRECTORY.glob("*.sol"))}
    package_imports = {name for text in sources.values() for name in PACKAGE_IMPORT_PATTERN.findall(text)}
    return sources | {name: (NODE_MODULES / name).read_text("utf-8") for name in sorted(package_imports)}


def build_artifact(contract_name: str, sources: dict[str, str], solc_path: Path) -> str:
    """Return the artifact's JSON, which depends only on the sources, the settings and solc's version."""
    profile = tomllib.loads((CONTRACTS_DIRECTORY / "foundry.toml").read_text())["profile"]["default"]
    settings = {
        "evmVersion": profile["evm_version"],
        "viaIR": profile["via_ir"],
        "optimizer": {"enabled": profile["optimizer"], "runs": profile["optimizer_runs"]},
        "metadata": {"appendCBOR": profile["cbor_metadata"], "bytecodeHash": profile["bytecode_hash"]},
    }
    output_selection = {f"{contract_name}.sol": {contract_name: ["abi", "evm.bytecode.object", "metadata"]}}
    output = solcx.compile_standard(
        {
            "language": "Solidity",
            "sources": {name: {"content": text} for name, text in sources.items()},
            "settings": settings | {"outputSelection": output_selection},
        },
        solc_binary=solc_path,
    )
    contract = output["contracts"][f"{contract_name}.sol"][contract_name]
    artifact = {
        "compiler": json.loads(contract["metadata"])["compiler"]["version"],
        "settings": settings,
        "sources": {name: hashlib.sha256(text.encode()).hexdigest() for name, text in sources.items()},
        "abi": contract["abi"],
        "bytecode": contract["evm"]["bytecode"]["object"],
    }
    return json.dumps(artifact, indent=1) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail if the artifact differs")
    parser.add_argument("--solc", type=Path, help="path of a native compiler to use instead of npm's")
    arguments = parser.parse_args()
    if not (NODE_MODULES / "@openzeppelin").is_dir():
        sys.exit("The npm packages are not installed: run `npm ci` in contracts/.")

    sources_by_artifact = {
        ARTIFACT_PATH: read_sources(),
        CONSUMER_PATH.with_suffix(".json"): {CONSUMER_PATH.name: CONSUMER_PATH.read_text("utf-8")},
    }
    for path, sources in sources_by_artifact.items():
        try:
            artifact = build_artifact(path.stem, sources, arguments.solc or CONTRACTS_DIRECTORY / "solc.cjs")
        except SolcError as error:
            sys.exit(error.message)
        relative_path = path.relative_to(REPOSITORY_ROOT)
        if not arguments.check:
            path.write_text(artifact)
            print(f"Wrote {relative_path}.")
        elif path.read_text() == artifact:
            print(f"{relative_path} matches the source.")
        else:
            sys.exit(f"{relative_path} does not match the source: run scripts/build_contracts.py.")


if __name__ == "__main__":
    main()
