"""The `findings` of a fit's summary, which name the rows that spoil it, and their sentences."""

import numpy as np

from dcm.diffusion.sources.file_source import FileSource
from dcm.diffusion.summary import Finding, FitSummary
from dcm.regression.diagnostics import Anomaly

MAX_FINDINGS = 100
MAX_DESCRIBED_FINDINGS = 5


def list_findings(source: FileSource) -> list[Finding]:
    """List the nodes first, and then the outliers by line."""
    anomalies = sorted(
        source.anomalies,
        key=lambda anomaly: (anomaly.code == "outlier", source.line_numbers[anomaly.rows[0]]),
    )
    # One cell can reach several rows, as a lag or a tap. Only its first occurrence is a finding.
    if source.settings.layout == "wide" and any(anomaly.column == source.inputs for anomaly in anomalies):
        anomalies = [anomaly for anomaly in anomalies if anomaly.column == source.inputs]
    first_columns: dict[float, str] = {}
    return [
        finding
        for finding in (_create_finding(anomaly, source) for anomaly in anomalies[:MAX_FINDINGS])
        if first_columns.setdefault(finding["value"], finding["column"]) == finding["column"]
        or source.expansion.taps == 1
    ]


def _create_finding(anomaly: Anomaly, source: FileSource) -> Finding:
    rows = source.training_rows.select_rows(anomaly.rows)
    values = rows.values if anomaly.column == source.inputs else rows.regressors[:, anomaly.column]
    return Finding(
        code=anomaly.code,
        node=source.node_names[rows.nodes[0]] if source.has_named_nodes else None,
        line=int(source.line_numbers[anomaly.rows[0]]),
        rows=len(anomaly.rows),
        column=source.column_names[anomaly.column],
        value=float(np.median(values)),
        distance=anomaly.distance,
    )


def describe_findings(summary: FitSummary, source: FileSource) -> str:
    """Name the first findings of `summary`, and the remedy."""
    findings = summary["findings"]
    clauses = [_describe_finding(finding, source) for finding in findings[:MAX_DESCRIBED_FINDINGS]]
    if len(findings) > MAX_DESCRIBED_FINDINGS:
        clauses.append("summary.json lists more findings")
    remedies = []
    if any(finding["code"] != "outlier" and finding["node"] for finding in findings):
        remedies.append("list a faulty node in data.exclude")
    if any(finding["code"] != "deviant-node" for finding in findings):
        remedies.append("write NA for a false reading or list it in data.missing")
    if summary.get("verdict_code") == "outlier":
        remedies.append("set data.passes to fit the rows as they are")
    advice = (
        "The batch fit omits these rows" if source.pools_fits else f"To correct it, {', or '.join(remedies)}"
    )
    return f"In {source.settings.file}, {'; '.join(clauses)}. {advice}"


@np.errstate(over="ignore")
def _describe_finding(finding: Finding, source: FileSource) -> str:
    node, line, column, value = finding["node"], finding["line"], finding["column"], finding["value"]
    if source.settings.transform and (column == source.column_names[-1] or source.settings.layout == "wide"):
        value = float(np.exp(value))
    distance = "far" if (sigmas := finding["distance"]) is None else f"{float(f'{sigmas:.2g}'):,g} sigmas"
    match finding["code"]:
        case "stuck-node":
            subject = f"node {node}" if node else column
            return f"{subject} is stuck at {value:g} for {finding['rows']:,} rows from line {line}"
        case "deviant-node":
            return f"node {node} is typically {distance} from the fit of the other nodes"
        case "outlier":
            location = f"line {line}, node {node}," if node else f"line {line}"
            return f"{location} is {distance} from the fit of the other rows ({column} = {value:g})"
