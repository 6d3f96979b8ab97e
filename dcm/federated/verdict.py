"""The sentences and the table that present a federated summary."""

from collections.abc import Sequence

from dcm.federated.evaluation import DEVIANT_LOG_FACTOR, DEVIANT_SCALE_FACTOR
from dcm.federated.settings import SiteDataSettings
from dcm.federated.summary import FederatedSummary, Finding
from dcm.regression.coefficient_table import describe_log_scale, format_column, format_test_columns
from dcm.regression.rank_check import describe_dependency
from dcm.regression.terms import CONSTANT_TERM
from dcm.workload.summary import SummaryTable

MAX_LISTED_FINDINGS = 5

UNCHECKED_SUMS = (
    "The sums are masked, so a site that sends false ones can set the fit unnoticed, until it is audited "
    "with its file"
)
_ERRORS_NOTE = (
    "Standard errors are from the curvature of the pooled likelihood: they assume independent rows, and are "
    "not clustered by site or time"
)
_FIT_KEYS = (
    "coefficients",
    "standard_errors",
    "confidence_intervals",
    "p_values",
    "sigma",
    "sigma_standard_error",
)


def has_fit(summary: FederatedSummary, settings: SiteDataSettings) -> bool:
    return summary.keys() >= {*_FIT_KEYS, "verdict_code"} and all(
        list(values) == settings.terms
        for values in (summary["coefficients"], summary["standard_errors"], summary["confidence_intervals"])
    )


def describe_verdict(summary: FederatedSummary, settings: SiteDataSettings) -> str:
    match summary.get("verdict_code"):
        case None:
            return "NO fit: the run ended before its final record"
        case "converged":
            return "converged on the sums that the sites sent"
        case "spoiled":
            findings = summary.get("findings", [])
            sentences = [_describe_finding(finding, settings) for finding in findings[:MAX_LISTED_FINDINGS]]
            if len(findings) > MAX_LISTED_FINDINGS:
                sentences.append(f"summary.json lists {len(findings) - MAX_LISTED_FINDINGS} more findings")
            return f"NOT reliable: {'; '.join(sentences)}"
        case _:
            return f"NO fit: {_describe_failure(summary, settings)}"


def _describe_failure(summary: FederatedSummary, settings: SiteDataSettings) -> str:
    name, *others = causes = summary.get("causes") or ["a term"]
    match summary["verdict_code"]:
        case "too-few-rows":
            rows, size = summary.get("rows", {}), len(settings.terms)
            return (
                f"{size} weights and sigma need at least {size + 1} complete, uncensored rows, and all sites "
                f"together have {rows.get('fitted', 0) - rows.get('censored', 0)}: check data.lower and "
                "data.upper, or use fewer inputs"
            )
        case "constant":
            return (
                f"{name} is constant over all sites' rows, or varies by less than 1e-29 or by rounding "
                "alone: remove or rescale it, or remove a level that no site has from data.levels"
            )
        case "collinear":
            dependencies = [other for other in others if other != CONSTANT_TERM] or [CONSTANT_TERM]
            return f"over all sites' rows, {describe_dependency(name, dependencies, name == settings.target)}"
        case "separated":
            return (
                f"the likelihood has no maximum, since the uncensored rows do not determine the weight of "
                f"{name}: remove it, or merge a level whose rows are all censored with another"
            )
        case "iteration-limit":
            return (
                f"not converged after {summary.get('iterations')} iterations: raise max_iterations. If that "
                "fails, the uncensored readings may have no noise, or a site may send false sums"
            )
        case "stalled":
            return (
                f"max_idle_rounds passed without a valid result of {', '.join(causes)}: the masks cancel "
                "only in the sum of all sites, so each site and its aggregator must run"
            )
        case _:
            return "no rows can have the sum of the sites' results: audit each site with its file"


def _describe_finding(finding: Finding, settings: SiteDataSettings) -> str:
    column, site_count = finding["column"], finding.get("sites")
    location = f"at {site_count} {'site' if site_count == 1 else 'sites'}"
    skip_advice = f", or list {finding['code']} in data.skip_checks"
    match finding["code"]:
        case "units":
            return f"the sites' files state different units for {column} (convert them to one, spelt alike)"
        case "outlier":
            return f"{location}, outliers change the fit of {column} (correct or remove them{skip_advice})"
        case "deviant-site":
            return (
                f"{location}, {column} depends on the inputs differently than in the pooled rows (check "
                f"every site's units and column names{skip_advice})"
            )
        case "unmarked-limit":
            return (
                f"{location}, many uncensored rows have the lowest or highest value of {column} (if it is a "
                f"limit, write it like <0.5 or set data.lower or data.upper{skip_advice})"
            )
        case "scale":
            difference = f"is over {DEVIANT_SCALE_FACTOR:g} times smaller than in"
            if settings.transform and column == settings.target:
                difference = f"differs over {DEVIANT_LOG_FACTOR:g}-fold from"
            return (
                f"{location}, {column} {difference} the pooled rows (check every site's unit and extreme "
                "values, or list the column in data.varying_scale)"
            )


def build_fit_table(
    summary: FederatedSummary, settings: SiteDataSettings, sites: Sequence[str]
) -> SummaryTable:
    terms = settings.terms
    columns = {
        "term": [*terms, "sigma"],
        "pooled fit": format_column(terms, summary["coefficients"], summary["sigma"], ".6g"),
        "standard error": format_column(
            terms, summary["standard_errors"], summary["sigma_standard_error"], ".4g"
        ),
        **format_test_columns(terms, summary["confidence_intervals"], summary["p_values"]),
    }
    notes = [describe_verdict(summary, settings), UNCHECKED_SUMS, _ERRORS_NOTE]
    if settings.transform:
        notes.append(describe_log_scale(settings.target))
    return SummaryTable(
        title=f"The pooled fit of {len(sites)} sites",
        header=tuple(columns),
        rows=[list(row) for row in zip(*columns.values(), strict=True)],
        note=". ".join(notes),
        replaced_keys=(*_FIT_KEYS, "verdict", "verdict_code"),
    )
