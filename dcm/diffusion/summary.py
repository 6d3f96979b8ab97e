"""The fields of summary.json for `kind = "diffusion"`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec

from dcm.regression.diagnostics import AnomalyCode
from dcm.workload.summary import Tile, Trait, parse_kind_fields

type BiasCause = Literal["attacks", "adapt-rule", "forgetting", "combine-rule"]
"""The setting that makes the nodes converge to something other than the batch fit."""

type VerdictCode = Literal["converged", "spoiled", "fixed-passes", "pass-limit", "outlier"] | BiasCause

# Readers derive these sentences from the audited fields, so their wording may change between versions.
_SENTENCE = Trait.SEALED_ONLY | Trait.NOT_REPRODUCIBLE


class BatchFitSummary(TypedDict):
    coefficients: dict[str, float]
    standard_errors: dict[str, float]
    # Format 1 lacks these three.
    confidence_intervals: NotRequired[
        dict[str, Annotated[list[float], msgspec.Meta(min_length=2, max_length=2)]]
    ]
    p_values: NotRequired[dict[str, float]]
    time_clusters: NotRequired[int | None]
    independent_standard_errors: NotRequired[dict[str, float]]
    """The unit of `gaps`. Present only if `standard_errors` are clustered."""
    gaps: dict[str, float]
    sigma: float
    sigma_standard_error: float
    sigma_gap: float | None
    log_likelihood: float


class Finding(TypedDict):
    """Rows that spoil the fit."""

    code: AnomalyCode
    node: str | None  # None if rows are assigned round-robin
    line: int  # of the first row
    rows: int
    column: str
    value: float  # of `column`, on the scale of the model; the median, for several rows
    distance: float | None  # of the readings from the fit without any suspect row, in its sigmas


class FitSummary(TypedDict, total=False):
    """The fields of a run that fits a file. A simulated system has only `sigma`, if its rule estimates it."""

    passes: int
    rows: dict[str, int]
    converged: Annotated[bool, Tile("converged")]
    verdict_code: Annotated[VerdictCode, Trait.NOT_PRINTED | Trait.NOT_REPRODUCIBLE]
    """Format 1 lacks it. It follows from `converged` and the inputs, so a replay loses no check."""
    verdict: Annotated[str, _SENTENCE]
    findings: Annotated[list[Finding], Trait.NOT_PRINTED]
    """Absent if there are none. `rows["suspect"]` also counts those beyond the limit on its length."""
    gap: Annotated[float, Tile("worst gap, s.e.")]
    prediction_gap: float
    coefficients: dict[str, float]
    sigma: float | None
    batch: BatchFitSummary
    holdout: dict[str, float | None]


class DiffusionSummary(FitSummary, total=False):
    rounds: Annotated[int, Trait.SETUP, Tile("rounds")]
    """The rounds of a trial, signed or not. It replaces the number of certified rounds."""
    trials: Annotated[int, Trait.SETUP, Tile("trials")]
    signed_rounds: Annotated[int, Trait.SETUP, Tile("signed rounds")]
    replayed_rounds: Annotated[int, Trait.SETUP]
    false_estimates: Annotated[dict[str, int], Trait.NOT_PRINTED]
    """The nodes to which the records trace a result that breaks the rules, each with its first round."""
    unsigned: Annotated[str, _SENTENCE]
    msd_db: float | None
    honest_msd_db: Annotated[float | None, Tile("honest MSD, dB")]
    emse_db: float | None
    honest_emse_db: Annotated[float | None, Tile("honest EMSE, dB")]
    settled_round: int | None
    retrains: float
    load: float
    failed_trials: int


def parse_summary(summary: Mapping[str, Any]) -> DiffusionSummary:
    return parse_kind_fields(summary, DiffusionSummary)
