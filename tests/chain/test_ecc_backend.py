import pytest
from eth_keys import KeyAPI, keys
from eth_keys.backends import NativeECCBackend
from eth_keys.exceptions import BadSignature
from eth_utils import keccak

from chain.ecc_backend import Secp256k1Backend, install_ecc_backend

CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
MESSAGE_HASH = keccak(b"message")


def compute_all_operations(backend, secret):
    api = KeyAPI(backend)
    private_key = keys.PrivateKey(secret, backend)
    public_key = private_key.public_key
    signature = api.ecdsa_sign(MESSAGE_HASH, private_key)
    high_s_signature = keys.Signature(vrs=(1 - signature.v, signature.r, CURVE_ORDER - signature.s))
    compressed = backend.compress_public_key_bytes(public_key.to_bytes())
    return [
        public_key,
        signature,
        api.ecdsa_sign_non_recoverable(MESSAGE_HASH, private_key),
        api.ecdsa_recover(MESSAGE_HASH, signature),
        api.ecdsa_recover(MESSAGE_HASH, high_s_signature),
        api.ecdsa_verify(MESSAGE_HASH, signature, public_key),
        api.ecdsa_verify(MESSAGE_HASH, high_s_signature, public_key),
        api.ecdsa_verify(keccak(b"other message"), signature, public_key),
        compressed,
        backend.decompress_public_key_bytes(compressed),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_results_equal_those_of_the_pure_python_back_end(seed):
    expected = compute_all_operations(NativeECCBackend(), keccak(seed))
    assert compute_all_operations(Secp256k1Backend(), keccak(seed)) == expected


@pytest.mark.parametrize("r", [0, 5], ids=["zero", "not an x coordinate"])
def test_invalid_signature_recovers_no_key_and_does_not_verify(r):
    backend, signature = Secp256k1Backend(), keys.Signature(vrs=(0, r, 1))
    with pytest.raises(BadSignature):
        backend.ecdsa_recover(MESSAGE_HASH, signature)
    assert not backend.ecdsa_verify(MESSAGE_HASH, signature, keys.PrivateKey(keccak(1)).public_key)


def test_installed_back_end_is_the_default_unless_the_environment_selects_another(monkeypatch):
    monkeypatch.delenv("ECC_BACKEND_CLASS", raising=False)
    install_ecc_backend()
    assert isinstance(keys.backend, Secp256k1Backend)
    assert isinstance(keys.Signature(vrs=(0, 1, 1)).backend, Secp256k1Backend)
    monkeypatch.setenv("ECC_BACKEND_CLASS", "eth_keys.backends.NativeECCBackend")
    assert isinstance(keys.backend, NativeECCBackend)
