"""The payload of a REPORT, and the limits on its lists."""

from dcm.consensus.roster import Registration
from dcm.consensus.stream import SAMPLE_DIGEST_SIZE
from dcm.consensus.succession import Approval
from dcm.messages.envelope import SignedMessage, decode_unverified
from dcm.messages.serialization import WireStruct

MAX_JOINS = 4
"""The maximum number of join requests in a report."""
MAX_CONFLICTS = 4
"""The maximum number of proofs of a worker's equivocation in a report."""
MAX_APPROVALS = 4
"""The maximum number of approvals in a report."""


def remove_sample_digest(result: SignedMessage) -> SignedMessage:
    """Return a stream's result with the payload that the kind produced. `raw` is unchanged."""
    return result._replace(payload=result.payload[SAMPLE_DIGEST_SIZE:])


class GroupReport(WireStruct, frozen=True):
    """Results, conflicts, proof and sample are envelopes, exactly as they were signed."""

    results: tuple[bytes, ...]
    findings: bytes
    conflicts: tuple[tuple[bytes, bytes], ...] = ()
    joins: tuple[Registration, ...] = ()
    approvals: tuple[Approval, ...] = ()
    proof: tuple[bytes, ...] = ()
    """The one or two messages that prove a fault of another aggregator."""
    sample: bytes = b""
    """In a stream, the SAMPLE that the results answer. It is empty after the stream's timeout."""

    def decode_results(self) -> list[SignedMessage]:
        """Return the results as the kind reads them, without verifying them."""
        results = map(decode_unverified, self.results)
        return list(map(remove_sample_digest, results) if self.sample else results)
