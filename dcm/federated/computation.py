"""The rules of a federated round: which results count, and what the record holds.

The record's `extra_data` has the commitments of that round, as a MessagePack map from site to digest. Only
the final record of a converged fit has a solution, the coefficients, and weights, so that no contract
reads an iterate.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from dcm.consensus.computation import ComputationResult, GroupResults, ValidationStage
from dcm.errors import ProtocolViolation
from dcm.federated.evaluation import count_evaluation_entries
from dcm.federated.masking import ENTRY_SIZE, add_payload
from dcm.federated.messages import DIGEST_SIZE, Commitment, SumRequest
from dcm.federated.moments import count_moment_entries
from dcm.federated.pooled_fit import PooledFit
from dcm.federated.settings import SiteDataSettings
from dcm.messages.envelope import SignedMessage
from dcm.messages.record_body import RecordBody
from dcm.messages.serialization import encode

GROUP_COUNT = 4


def get_max_result_size(settings: SiteDataSettings) -> int:
    return ENTRY_SIZE * max(count_moment_entries(settings), count_evaluation_entries(settings))


@dataclass(frozen=True)
class FederatedComputation:
    sites: Sequence[str]
    fit: PooledFit
    remaining_idle_rounds: int
    """How many more rounds may end without completing the commitments or an iteration."""
    idle_round_count: int = 0
    """The number of such rounds since the last that did."""
    commitments: Mapping[str, SignedMessage] = field(default_factory=dict)
    payload_digests: Mapping[str, bytes] = field(default_factory=dict)
    """By site, the digest of the result that counts for the pending commitments or iteration."""
    totals: Sequence[int] = ()
    """The sum of those results. It is empty while commitments are pending."""

    max_findings_size = 0

    @property
    def max_result_size(self) -> int:
        return get_max_result_size(self.fit.settings)

    @property
    def is_finished(self) -> bool:
        return self.fit.verdict_code is not None

    def compute_findings(self, group: int, results: Sequence[SignedMessage]) -> bytes:
        """A masked result cannot be screened."""
        return b""

    def verify_findings(self, group_results: GroupResults, stage: ValidationStage) -> None:
        if group_results.findings:
            raise ProtocolViolation("format", "a report of a federated fit has no findings")

    def aggregate_groups(self, groups: Sequence[GroupResults]) -> ComputationResult:
        """A site's first well-formed result counts. A malformed one, or a different later one, is marked."""
        payload_digests, accepted, marked = dict(self.payload_digests), [], []
        for result in (result for group in groups for result in group.results):
            digest = hashlib.sha256(result.payload).digest()
            if result.sender not in payload_digests and self._is_well_formed(result.payload):
                payload_digests[result.sender] = digest
                accepted.append(result)
            elif payload_digests.get(result.sender) != digest:
                marked.append(result.sender)
        following, extra_data = replace(self, payload_digests=payload_digests), b""
        if self.totals:
            totals = reduce(add_payload, (result.payload for result in accepted), self.totals)
            following = replace(following, totals=totals)
        elif accepted:
            new_commitments = {result.sender: result for result in accepted}
            following = replace(following, commitments={**self.commitments, **new_commitments})
            extra_data = encode({site: get_file_digest(result) for site, result in new_commitments.items()})
        following = following._end_round()

        estimate = following.fit.estimate if following.fit.verdict_code == "converged" else None
        solution = estimate.weights[:, None] if estimate else np.zeros((0, 1))
        weights = np.full(GROUP_COUNT, 1 / GROUP_COUNT) if estimate else np.zeros(0)
        content = RecordBody(solution, weights, np.zeros(0), marked, following._encode_request(), extra_data)
        return ComputationResult(content, *content.encode(), (), following)

    def _is_well_formed(self, payload: bytes) -> bool:
        return (
            len(payload) == ENTRY_SIZE * len(self.totals) if self.totals else bool(Commitment.decode(payload))
        )

    def _end_round(self) -> FederatedComputation:
        if missing_sites := [site for site in self.sites if site not in self.payload_digests]:
            return replace(
                self,
                fit=self.fit if self.remaining_idle_rounds else self.fit.end("stalled", missing_sites),
                remaining_idle_rounds=self.remaining_idle_rounds - 1,
                idle_round_count=self.idle_round_count + 1,
            )
        fit = self.fit.apply_totals(self.totals) if self.totals else self.fit
        entry_count = (count_evaluation_entries if fit.iteration else count_moment_entries)(fit.settings)
        return replace(self, fit=fit, idle_round_count=0, payload_digests={}, totals=(0,) * entry_count)

    def _encode_request(self) -> bytes:
        if self.is_finished or not self.totals:
            return b""
        commitments = tuple(self.commitments[site].raw for site in self.sites)
        return encode(
            SumRequest(self.fit.iteration, commitments, self.fit.point.encode() if self.fit.point else b"")
        )


def get_file_digest(commitment: SignedMessage) -> bytes:
    return commitment.payload[:DIGEST_SIZE]
