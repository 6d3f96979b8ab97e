"""A fork is two certified records for one round."""

from collections.abc import Iterable

from dcm.errors import ProtocolViolation

_DIGEST_SIZE = 32


class ForkError(ProtocolViolation):
    pass


class ForkDetector:
    """Keeps the first record digest that it sees for each round, starting with `known_digests`."""

    def __init__(self, known_digests: Iterable[bytes] = ()) -> None:
        self._digests = bytearray().join(known_digests)

    def add_record(self, round_number: int, digest: bytes, holder: str) -> bool:
        """Return whether the round is new. Raises ForkError if it is known with another digest.

        `holder` names the source of the record in that error. Each source adds its rounds in order.
        """
        start = round_number * _DIGEST_SIZE
        if start == len(self._digests):
            self._digests += digest
            return True
        if self._digests[start : start + _DIGEST_SIZE] != digest:
            raise ForkError(
                "fork", f"{holder} holds a certificate for another record of round {round_number}"
            )
        return False
