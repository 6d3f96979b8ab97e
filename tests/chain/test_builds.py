import hashlib
import json
import re
from pathlib import Path

import pytest

from chain.abi import ABI, load_artifact
from chain.builds import CURRENT_FORMAT, get_build, identify_build
from chain.types import ChainError

REPOSITORY_ROOT = Path(__file__).parents[2]
FORMATS = range(1, CURRENT_FORMAT + 1)


def test_current_artifact_was_built_from_the_project_sources():
    digests = {
        path.name: hashlib.sha256(path.read_text(encoding="utf-8").encode()).hexdigest()
        for path in (REPOSITORY_ROOT / "contracts").glob("*.sol")
    }
    sources = load_artifact(CURRENT_FORMAT)["sources"]
    assert {name: digest for name, digest in sources.items() if not name.startswith("@")} == digests, (
        "run scripts/build_contracts.py"
    )


def test_current_artifact_has_the_digest_of_the_imported_library():
    # `build_contracts.py --check` compares it, since that needs the npm packages.
    assert "@openzeppelin/contracts/utils/cryptography/ECDSA.sol" in load_artifact(CURRENT_FORMAT)["sources"]


def test_creation_code_is_within_the_contract_size_limit():
    assert 0 < len(get_build().bytecode) <= 24_576  # EIP-170, which limits only the runtime code


def test_current_abi_has_every_entry_of_format_1():
    def get_signatures(format):
        # `register` became payable, and a struct's internal name is not part of the encoding.
        ignored = r', "(stateMutability|internalType)": "[^"]*"|"internalType": "[^"]*", '
        return {re.sub(ignored, "", json.dumps(entry)) for entry in get_build(format).abi}

    assert get_signatures(1) < get_signatures(CURRENT_FORMAT)


def test_lock_file_names_no_registry():
    packages = json.loads((REPOSITORY_ROOT / "contracts/package-lock.json").read_text())["packages"]
    assert [name for name, package in packages.items() if "resolved" in package] == []


def test_default_build_and_public_abi_are_those_of_the_current_format():
    assert (get_build().format, get_build().abi) == (CURRENT_FORMAT, ABI)


@pytest.mark.parametrize("format", FORMATS)
def test_creation_code_matches_only_its_own_build(format):
    build = get_build(format)
    creation_code = build.bytecode + b"arguments"
    assert identify_build(creation_code) is build
    assert [other for other in FORMATS if identify_build(creation_code, other)] == [format]
    assert identify_build(build.bytecode[:-1] + b"modified") is None


@pytest.mark.parametrize("format", [0, CURRENT_FORMAT + 1, "1"])
def test_unknown_format_is_rejected(format):
    with pytest.raises(ChainError, match=f"format {format!r} has no Ledger build"):
        get_build(format)
