import json
import sys
import traceback

import pytest
from eth_account import Account
from eth_utils import keccak

from chain.funding import TEST_KEYS, funding_key
from chain.types import ChainError
from tests.chain.proxy import create_failing_handler, create_rpc_error

PRIVATE_KEY = keccak(b"funds")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in ("DCM_KEYSTORE", "DCM_KEYSTORE_PASSWORD", "DCM_PRIVATE_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def keystore(tmp_path):
    path = tmp_path / "key.json"
    path.write_text(json.dumps(Account.encrypt(PRIVATE_KEY, "pässword", iterations=2)))
    return path


def test_test_keys_are_the_accounts_that_anvil_funds(anvil):
    addresses = [Account.from_key(funding_key(anvil.url, index=index)).address.lower() for index in range(10)]
    assert addresses == anvil.send_request("eth_accounts")
    for index in (-1, 10):
        with pytest.raises(ChainError, match="only 0 to 9"):
            funding_key(anvil.url, index=index)


@pytest.mark.parametrize(
    "handlers",
    [
        {"eth_chainId": lambda: "0x1"},
        {"eth_chainId": lambda: hex(1337), "web3_clientVersion": lambda: "besu/v25"},
        {"web3_clientVersion": create_failing_handler(create_rpc_error("no such method"))},
    ],
    ids=["mainnet chain id", "private network", "no client version"],
)
def test_well_known_key_is_rejected_outside_a_development_chain(proxy, monkeypatch, handlers):
    proxy.handlers = handlers
    with pytest.raises(ChainError, match=r"not a development chain.*DCM_KEYSTORE.*DCM_PRIVATE_KEY"):
        funding_key(proxy.url)
    for key in (TEST_KEYS[4], (1).to_bytes(32)):
        monkeypatch.setenv("DCM_PRIVATE_KEY", key.hex())
        with pytest.raises(ChainError, match="well-known test key"):
            funding_key(proxy.url)
    monkeypatch.setenv("DCM_PRIVATE_KEY", f"0x{PRIVATE_KEY.hex()}\n")
    assert funding_key(proxy.url) == PRIVATE_KEY


def test_precedence_is_argument_then_keystore_variable_then_key_variable(anvil, keystore, monkeypatch):
    monkeypatch.setenv("DCM_KEYSTORE_PASSWORD", "pässword")
    monkeypatch.setenv("DCM_PRIVATE_KEY", TEST_KEYS[5].hex())
    assert funding_key(anvil.url) == TEST_KEYS[5]
    monkeypatch.setenv("DCM_KEYSTORE", str(keystore))
    assert funding_key(anvil.url) == PRIVATE_KEY
    monkeypatch.setenv("DCM_KEYSTORE", str(keystore.with_name("missing")))
    assert funding_key(anvil.url, keystore) == PRIVATE_KEY


def test_password_prompt_requires_a_terminal(anvil, keystore, monkeypatch):
    monkeypatch.setattr("getpass.getpass", lambda prompt: "pässword")
    monkeypatch.setattr(sys.stdin, "isatty", lambda: False)
    with pytest.raises(ChainError, match="set DCM_KEYSTORE_PASSWORD"):
        funding_key(anvil.url, keystore)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    assert funding_key(anvil.url, keystore) == PRIVATE_KEY


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "password is wrong"),
        (PRIVATE_KEY.hex(), "not JSON"),
        (json.dumps({"version": PRIVATE_KEY.hex()}), "not a keystore"),
    ],
)
def test_keystore_error_names_the_file_and_omits_its_content(anvil, keystore, monkeypatch, content, message):
    monkeypatch.setenv("DCM_KEYSTORE_PASSWORD", "wrong")
    if content:
        keystore.write_text(content)
    with pytest.raises(ChainError, match=f"key.json.*{message}") as error_info:
        funding_key(anvil.url, keystore)
    assert PRIVATE_KEY.hex() not in "".join(traceback.format_exception(error_info.value))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DCM_PRIVATE_KEY", PRIVATE_KEY.hex()[1:]),
        ("DCM_PRIVATE_KEY", "f" * 64),
        ("DCM_KEYSTORE", PRIVATE_KEY.hex()),
    ],
)
def test_error_for_an_invalid_key_omits_the_key(anvil, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ChainError, match="DCM_PRIVATE_KEY") as error_info:
        funding_key(anvil.url)
    assert value not in "".join(traceback.format_exception(error_info.value))
