"""The page that compares runs. It shows no number of a run that failed its audit."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dcm.auditing.audit_result import Audit
from dcm.plotting.comparison_plot import MAX_LABEL_LENGTH, Columns, plot_error_comparison
from dcm.plotting.text_formatting import format_count, format_label, format_text
from dcm.reports.audit_banner import build_audit_banner, build_result_banner
from dcm.reports.html_tables import MAX_CELL_LENGTH, MAX_TABLE_ROWS, HtmlTable
from dcm.reports.page import AuditBanner, Page
from dcm.reports.run_labels import choose_labels, find_differing_settings, flatten_table
from dcm.reports.run_page import audit_with_history
from dcm.runs.recorder import ProgressCallback
from dcm.runs.result import Result
from dcm.workload.scenario import Scenario
from dcm.workload.summary import Trait, select_keys

_HEADLINES = {
    "failed": "Audit failed for {count} of {total} runs",
    "unaudited": "Not audited: {count} of {total} runs",
    "incomplete": "Incomplete, with sound recorded rounds: {count} of {total} runs",
    "unchecked": "Audit passed, but with unchecked sums of sites: {count} of {total} runs",
    "sound": "Audit passed: every run is sound and complete",
}
"""The page has the first status that any of its runs has."""


class _ComparedRun(NamedTuple):
    path: Path | None
    banner: AuditBanner
    scenario: Scenario | None
    summary: Mapping[str, Any]
    columns: Columns


def build_comparison_page(
    sources: Sequence[Path | Result],
    labels: Sequence[str] | None,
    rpc: str | None,
    progress: ProgressCallback | None,
    on_audit: Callable[[Audit], None] | None,
) -> Page:
    """Each directory is audited. A Result stands for a run without one."""
    runs = [_load_run(source, rpc, progress, on_audit) for source in sources]
    labels = labels or choose_labels([(run.path, run.scenario) for run in runs])
    runs_by_label = dict(zip(labels, runs, strict=True))
    header = [format_label(label, MAX_LABEL_LENGTH) for label in labels]
    columns_by_label = {
        label if run.banner.status == "sound" else f"({run.banner.status}) {label}": run.columns
        for label, run in runs_by_label.items()
        if len(run.columns.get("round", ()))
    }
    settings = find_differing_settings([run.scenario for run in runs])
    settings_note = "An empty cell: the run does not have the key." if settings else "No setting differs."
    commands = [
        (label, format_text(str(run.path or "none")), run.banner.command or "none")
        for label, run in zip(header, runs, strict=True)
    ]
    return Page(
        title=f"Comparison of {format_count(len(runs), 'run')}",
        subtitle=" · ".join(header),
        banner=_merge_banners(header, [run.banner for run in runs]),
        leading_tables=[_build_table("Differing settings", ["key", *header], settings, settings_note)],
        figures=[plot_error_comparison(columns_by_label)] if columns_by_label else [],
        tables=[_build_table("Summaries", ["field", *header], _collect_summary_rows(runs))],
        appendices=[
            HtmlTable(
                "Directories, and the commands that verify them",
                ("run", "DIR", "command"),
                commands,
                "This page is not signed. A command with --plugin executes that file: read it first.",
            )
        ],
    )


def _load_run(
    source: Path | Result,
    rpc: str | None,
    progress: ProgressCallback | None,
    on_audit: Callable[[Audit], None] | None,
) -> _ComparedRun:
    if isinstance(source, Result):
        banner = build_result_banner(source)
        return _ComparedRun(None, banner, source.scenario, source.summary, source.get_columns())
    audit, history = audit_with_history(source, rpc, progress, on_audit)
    banner = build_audit_banner(audit, history)
    if audit.finding or not history.run:
        return _ComparedRun(source, banner, None, {}, {})
    summary = {"rounds": history.round_count, **history.run.summary}  # an unfinished run lacks the field
    return _ComparedRun(source, banner, history.run.scenario, summary, history.columns)


def _merge_banners(labels: Sequence[str], banners: Sequence[AuditBanner]) -> AuditBanner:
    statuses = [banner.status for banner in banners]
    status = min(statuses, key=list(_HEADLINES).index)
    verdicts, warnings, not_checked = [], [], []
    for label, banner in zip(labels, banners, strict=True):
        verdict = f"{label}: {banner.headline}."
        if banner.status == "failed":
            verdict += f" {banner.paragraphs[0]}. Its settings and numbers are omitted."
        verdicts.append(verdict)
        warnings += [f"{label}: {warning}" for warning in banner.warnings]
        not_checked += [f"{label}: {note}" for note in banner.not_checked]
    headline = _HEADLINES[status].format(count=statuses.count(status), total=len(banners))
    return AuditBanner(status, headline, verdicts, not_checked, warnings=warnings)


def _collect_summary_rows(runs: Sequence[_ComparedRun]) -> dict[str, list[Any]]:
    rows: dict[str, list[Any]] = {}
    for index, run in enumerate(runs):
        if run.scenario:
            traits = Trait.METADATA | Trait.IDENTITY | Trait.SEALED_ONLY
            omitted_keys = select_keys(run.scenario.summary_type, traits)
            fields = {key: value for key, value in run.summary.items() if key not in omitted_keys}
            for key, value in flatten_table(fields):
                rows.setdefault(key, [None] * len(runs))[index] = value
    return {key: row for key, row in rows.items() if any(value not in (None, []) for value in row)}


def _build_table(
    title: str, header: Sequence[str], rows: Mapping[str, Sequence[Any]], note: str = ""
) -> HtmlTable:
    if len(rows) > MAX_TABLE_ROWS:
        note += f" The first {MAX_TABLE_ROWS} of {len(rows):,} rows are shown."
    cells = [
        [_format_cell(value) for value in (key, *row)] for key, row in list(rows.items())[:MAX_TABLE_ROWS]
    ]
    return HtmlTable(title, header if cells else (), cells, note.strip())


def _format_cell(value: Any) -> str:
    """A truncated text ends in a digest, so that values which differ never look equal."""
    text = format_text(value, MAX_CELL_LENGTH)
    if len(text) < MAX_CELL_LENGTH:
        return text
    return f"{text[:-10]}… #{hashlib.sha256(ascii(value).encode()).hexdigest()[:6]}"
