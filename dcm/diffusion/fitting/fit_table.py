"""The table that compares the nodes' fit with the batch fit, for the terminal and the report."""

from dcm.diffusion.sources.file_settings import DataFileSettings
from dcm.diffusion.summary import BatchFitSummary, FitSummary
from dcm.regression.coefficient_table import describe_log_scale, format_column, format_test_columns
from dcm.workload.summary import SummaryTable


def build_fit_table(summary: FitSummary, verdict: str, settings: DataFileSettings) -> SummaryTable:
    batch, terms = summary["batch"], summary["coefficients"]
    columns = {
        "term": [*terms, "sigma"],
        "nodes' fit": format_column(terms, terms, summary["sigma"], ".6g"),
        "batch fit": format_column(terms, batch["coefficients"], batch["sigma"], ".6g"),
        "standard error": format_column(
            terms, batch["standard_errors"], batch["sigma_standard_error"], ".4g"
        ),
    }
    if intervals := batch.get("confidence_intervals"):
        columns |= format_test_columns(terms, intervals, batch.get("p_values", {}))
    columns["worst gap, in s.e."] = format_column(terms, batch["gaps"], batch["sigma_gap"], ".3f")
    return SummaryTable(
        title="The fit, beside the batch fit",
        header=tuple(columns),
        rows=[list(row) for row in zip(*columns.values(), strict=True)],
        note=". ".join([verdict, *_list_notes(batch, settings)]),
        replaced_keys=("coefficients", "sigma", "batch", "verdict", "verdict_code"),
        minor_keys=("emse_db", "honest_emse_db", "settled_round", "retrains", "load", "failed_trials"),
    )


def _list_notes(batch: BatchFitSummary, settings: DataFileSettings) -> list[str]:
    notes = []
    if cluster_count := batch.get("time_clusters"):
        notes.append(f"Standard errors are clustered by {cluster_count:,} times; gaps use unclustered ones")
    elif settings.node and not settings.time:
        notes.append("Standard errors assume independent rows: if nodes share times, set data.time")
    if settings.transform:
        notes.append(describe_log_scale(settings.target or "reading"))
    return notes
