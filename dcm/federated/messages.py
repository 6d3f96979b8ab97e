"""What sites and aggregators exchange: a site's commitment, and the request in a record's annex."""

from typing import NamedTuple, Self

from dcm.federated.masking import KEY_SIZE, is_valid_public_key
from dcm.messages.serialization import Count, WireStruct

DIGEST_SIZE = 32
COMMITMENT_SIZE = DIGEST_SIZE + KEY_SIZE


class Commitment(NamedTuple):
    """A site's first result. Every later one is longer, so none can pass for a commitment."""

    file_digest: bytes
    """HMAC-SHA256(salt, run id ‖ file)."""
    public_key: bytes

    def encode(self) -> bytes:
        return self.file_digest + self.public_key

    @classmethod
    def decode(cls, payload: bytes) -> Self | None:
        if len(payload) != COMMITMENT_SIZE or not is_valid_public_key(payload[DIGEST_SIZE:]):
            return None
        return cls(payload[:DIGEST_SIZE], payload[DIGEST_SIZE:])


class SumRequest(WireStruct, frozen=True):
    """The annex of each record but the final one, once all sites have committed. Until then it is empty."""

    iteration: Count
    commitments: tuple[bytes, ...]
    """The signed message with each site's commitment, in the order of `sites`."""
    parameters: bytes
    """An encoded `EvaluationPoint`. It is empty in iteration 0."""
