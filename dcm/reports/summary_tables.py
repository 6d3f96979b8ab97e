"""The tiles and tables that present a run's summary.json. The summary schema selects their keys."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from dcm.auditing.audit_result import Audit
from dcm.plotting.text_formatting import format_text
from dcm.reports.html_tables import MAX_CELL_LENGTH, HtmlTable, build_nested_tables
from dcm.runs.result import Result
from dcm.runs.stored_run import StoredRun
from dcm.runs.summary import UNFINISHED
from dcm.storage.run_directory import SUMMARY_FILE
from dcm.workload.summary import Trait, get_tile_labels, select_keys

MAX_TABLES = 12
MAX_IDENTITY_LENGTH = 3000


def build_tiles(run: StoredRun | Result, **default_fields: int) -> dict[str, str]:
    fields = {**default_fields, **run.summary}
    return {
        label: f"{value:.3g}" if isinstance(value, float) else format_text(value)
        for key, label in get_tile_labels(run.scenario.summary_type).items()
        if (value := fields.get(key)) is not None
    }


def build_kind_tables(run: StoredRun | Result, audit: Audit) -> list[HtmlTable]:
    """Return the scenario kind's own table, if it has one and the audit passed."""
    if audit.finding or not (table := run.scenario.tabulate_summary(run.summary)):
        return []
    rows = [[format_text(cell, MAX_CELL_LENGTH) for cell in row] for row in table.rows]
    return [HtmlTable(table.title, table.header, rows, format_text(table.note))]


def build_summary_tables(run: StoredRun | Result, audit: Audit) -> list[HtmlTable]:
    """Return the table of scalar fields and, unless the audit failed, the tables of nested fields."""
    title = "Stored summary, unverified" if audit.finding else "Summary"
    fields = _select_listed_fields(run) if audit.finding else dict(_iterate_audited_fields(run))
    tables = islice(build_nested_tables(title, fields, SUMMARY_FILE), MAX_TABLES + 1)
    main_table, *nested_tables = sorted(tables, key=lambda table: table.title != title)
    if audit.finding:
        return [main_table]
    note = ""
    if run.summary["status"] == UNFINISHED:
        note = "The run did not write its metrics."
    elif len(nested_tables) >= MAX_TABLES:
        note = f"{SUMMARY_FILE} contains more tables."
    return [main_table._replace(note=f"{main_table.note} {note}".strip()), *nested_tables[: MAX_TABLES - 1]]


def build_identity_table(run: StoredRun | Result, audit: Audit) -> HtmlTable:
    rows = []
    for key in select_keys(run.scenario.summary_type, Trait.IDENTITY):
        if isinstance(value := run.summary.get(key), dict):
            value = [f"{name} {item}" for name, item in value.items()]
        if value:
            rows.append((key, format_text(value, MAX_IDENTITY_LENGTH)))
    return HtmlTable("Identity, unverified" if audit.finding else "Identity", (), rows)


def _select_listed_fields(run: StoredRun | Result) -> dict[str, Any]:
    unlisted_keys = select_keys(run.scenario.summary_type, Trait.METADATA | Trait.IDENTITY)
    return {key: value for key, value in run.summary.items() if key not in unlisted_keys}


def _iterate_audited_fields(run: StoredRun | Result) -> Iterator[tuple[str, Any]]:
    """Yield the label and value of each listed field that the kind's own table does not show.

    The audit does not derive a sealed-only value. It is replaced by the sentence that the kind derives from
    audited fields or, if there is none, labelled as not audited.
    """
    scenario = run.scenario
    kind_table, sentences = scenario.tabulate_summary(run.summary), scenario.describe_summary(run.summary)
    sealed_only_keys = select_keys(scenario.summary_type, Trait.SEALED_ONLY)
    for key, value in (_select_listed_fields(run) | dict(sentences)).items():
        if not (kind_table and key in kind_table.replaced_keys):
            is_audited = key in sentences or key not in sealed_only_keys
            yield (key if is_audited else f"{key} (not audited)"), value
