"""A site's payloads, as functions of its file, its salt and a request. The site and the audit share them."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from dcm.federated.evaluation import EvaluationPoint, Evaluator
from dcm.federated.masking import Masker, compute_commitment, derive_private_key
from dcm.federated.messages import Commitment, SumRequest
from dcm.federated.moments import compute_moment_entries
from dcm.federated.settings import SiteDataSettings
from dcm.federated.site_diagnostics import SiteDiagnostics
from dcm.federated.site_rows import SiteRows, read_site_rows
from dcm.messages.serialization import encode
from dcm.workload.private_data import SiteFile


class SiteData(NamedTuple):
    file: SiteFile
    rows: SiteRows
    moment_entries: Sequence[int]
    diagnostics: SiteDiagnostics

    @classmethod
    def read(cls, settings: SiteDataSettings, site: str, file: SiteFile) -> Self:
        return cls.from_rows(settings, file, read_site_rows(settings, site, file))

    @classmethod
    def from_rows(cls, settings: SiteDataSettings, file: SiteFile, rows: SiteRows) -> Self:
        moment_entries = compute_moment_entries(settings, file.name, rows)
        return cls(file, rows, moment_entries, SiteDiagnostics.compute(settings, rows.observations))


def create_commitment(site: str, file: SiteFile, run_id: bytes) -> Commitment:
    public_key = derive_private_key(file.salt, run_id, site).public_key().public_bytes_raw()
    return Commitment(compute_commitment(file.salt, run_id, file.content), public_key)


class Contributor:
    """Computes masked sums for one set of `commitments`, which includes that of `site`."""

    def __init__(
        self,
        settings: SiteDataSettings,
        site: str,
        data: SiteData,
        run_id: bytes,
        commitments: Mapping[str, Commitment],
    ) -> None:
        self._settings = settings
        self._data = data
        self._run_id = run_id
        self._evaluator = Evaluator(settings, data.rows.observations, data.diagnostics)
        public_keys = {peer: commitment.public_key for peer, commitment in commitments.items()}
        self._masker = Masker(site, derive_private_key(data.file.salt, run_id, site), public_keys)

    def compute_payload(self, request: SumRequest) -> bytes:
        """Raises ProtocolViolation if the request's parameters are malformed.

        The masks depend on all that the sums depend on: the iteration, the parameters and, through the
        commitments, the file. So no mask ever covers two different sums.
        """
        entries = self._data.moment_entries
        if request.iteration:
            entries = self._evaluator.compute_entries(
                EvaluationPoint.decode(self._settings, request.parameters)
            )
        return self._masker.mask_entries(entries, b"dcm mask" + self._run_id + hash_request(request))


def hash_request(request: SumRequest) -> bytes:
    return hashlib.sha256(encode(request)).digest()
