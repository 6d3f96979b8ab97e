"""The audit of one site: its commitment and each of its payloads must follow from its file, bit for bit."""

from dcm.consensus.round import RoundResult
from dcm.errors import InputError, ProtocolViolation
from dcm.federated.computation import FederatedComputation
from dcm.federated.contribution import Contributor, SiteData, create_commitment
from dcm.federated.messages import DIGEST_SIZE, Commitment, SumRequest
from dcm.federated.settings import SiteDataSettings
from dcm.messages.serialization import decode
from dcm.workload.private_data import SiteFile


class FileCheck:
    def __init__(self, settings: SiteDataSettings, site: str, file: SiteFile) -> None:
        self._settings = settings
        self._site = site
        self._file = file
        self._commitment: Commitment | None = None
        self._contributor: Contributor | None = None
        self._request = b""
        """That of the next round."""
        self._expected_payloads: dict[bytes, bytes] = {}
        self._sum_count = 0

    def check_round(self, round_result: RoundResult) -> None:
        for result in (result for group in round_result.groups for result in group.results):
            if result.sender != self._site:
                continue
            if not self._request:
                self._check_commitment(round_result, result.payload)
            elif result.payload != self._compute_payload(round_result):
                detail = f"the sums of {self._site} do not follow from {self._file.name}, its committed file"
                raise ProtocolViolation("site-sums", detail, self._site)
        self._request = round_result.content.worker_state

    @property
    def is_checked(self) -> bool:
        return self._commitment is not None

    def describe_outcome(self) -> str:
        if not self.is_checked:
            return f"The file of {self._site}: no record has its commitment."
        return (
            f"Site {self._site} is checked: its commitment and its {self._sum_count} masked sums follow from "
            f"{self._file.name}."
        )

    def _check_commitment(self, round_result: RoundResult, payload: bytes) -> None:
        expected = self._commitment or create_commitment(self._site, self._file, _get_run_id(round_result))
        if payload == expected.encode():
            self._commitment = expected
            return
        committed = Commitment.decode(payload)
        if committed and not self._commitment and not set(committed) & set(expected):
            raise InputError(f"the salt is not the one with which {self._site} took part in this run")
        detail = f"{self._file.name} is not the file to which {self._site} committed"
        if not committed or committed.file_digest == expected.file_digest:
            detail = f"the commitment of {self._site} is malformed, or its key does not follow from the salt"
        raise ProtocolViolation("commitment", detail, self._site)

    def _compute_payload(self, round_result: RoundResult) -> bytes:
        if self._request not in self._expected_payloads:
            self._contributor = self._contributor or self._create_contributor(round_result)
            payload = self._contributor.compute_payload(decode(self._request, SumRequest))
            self._expected_payloads, self._sum_count = {self._request: payload}, self._sum_count + 1
        return self._expected_payloads[self._request]

    def _create_contributor(self, round_result: RoundResult) -> Contributor:
        try:
            data = SiteData.read(self._settings, self._site, self._file)
        except InputError as error:
            detail = f"{self._site} sent sums, but its committed file has none: {error}"
            raise ProtocolViolation("site-sums", detail, self._site) from None
        computation = round_result.next_round.computation
        assert isinstance(computation, FederatedComputation)
        commitments = {
            site: Commitment(result.payload[:DIGEST_SIZE], result.payload[DIGEST_SIZE:])
            for site, result in computation.commitments.items()
        }
        return Contributor(self._settings, self._site, data, _get_run_id(round_result), commitments)


def _get_run_id(round_result: RoundResult) -> bytes:
    return round_result.next_round.committee.codec.domain.run_id
