"""The fields of summary.json for `kind = "federated"`. None of them describes the rows of a single site."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec

from dcm.workload.summary import Tile, Trait, parse_kind_fields

type VerdictCode = Literal[
    "converged",
    "spoiled",
    "too-few-rows",
    "constant",
    "collinear",
    "separated",
    "iteration-limit",
    "invalid-totals",
    "stalled",
]


class Finding(TypedDict):
    code: Literal["units", "scale", "outlier", "deviant-site", "unmarked-limit"]
    column: str
    sites: NotRequired[int]
    """How many sites report it. Nobody learns which."""


class FederatedSummary(TypedDict, total=False):
    """The coefficients and the fields after them are present only if the iteration converged."""

    commitments: Annotated[dict[str, str], Trait.IDENTITY | Trait.NOT_REPRODUCIBLE | Trait.NOT_PRINTED]
    iterations: Annotated[int, Tile("Newton iterations")]
    rows: dict[str, int]
    converged: Annotated[bool, Tile("converged")]
    verdict_code: Annotated[VerdictCode, Trait.NOT_PRINTED]
    verdict: Annotated[str, Trait.SEALED_ONLY | Trait.NOT_REPRODUCIBLE | Trait.NOT_PRINTED]
    """Readers derive this sentence from the audited fields, so its wording may change between versions."""
    causes: Annotated[list[str], Trait.NOT_PRINTED]
    """The terms, or for `stalled` the sites, that the verdict names."""
    findings: Annotated[list[Finding], Trait.NOT_PRINTED]
    coefficients: dict[str, float]
    standard_errors: dict[str, float]
    confidence_intervals: dict[str, Annotated[list[float], msgspec.Meta(min_length=2, max_length=2)]]
    p_values: dict[str, float]
    sigma: float
    sigma_standard_error: float
    log_likelihood: float


def parse_summary(summary: Mapping[str, Any]) -> FederatedSummary:
    return parse_kind_fields(summary, FederatedSummary)
