import pytest
from eth_account import Account as ReferenceAccount

from chain.funding import TEST_KEYS
from chain.rpc.account import Account
from chain.types import ChainError


@pytest.mark.parametrize(("chain_id", "nonce", "to"), [(1, 0, b""), (2**40, 300, b"\x11" * 20)])
def test_signed_transaction_equals_that_of_eth_account(chain_id, nonce, to):
    reference, account = ReferenceAccount.from_key(TEST_KEYS[3]), Account(TEST_KEYS[3])
    fields = {"chainId": chain_id, "nonce": nonce, "gasPrice": 7, "gas": 50_000, "to": to, "data": b"\0x"}
    expected = reference.sign_transaction(fields).raw_transaction
    assert account.sign_transaction(chain_id, nonce, 7, 50_000, to, b"\0x") == expected
    assert account.address == bytes.fromhex(reference.address[2:])


@pytest.mark.parametrize("private_key", [b"", b"\x01" * 31, b"\x01" * 33, bytes(32), b"\xff" * 32])
def test_invalid_private_key_is_rejected(private_key):
    with pytest.raises(ChainError, match="a private key must be 32 bytes"):
        Account(private_key)
