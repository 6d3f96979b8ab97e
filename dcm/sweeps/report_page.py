"""Builds the report page of a sweep from its results.csv."""

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from dcm.errors import InputError
from dcm.plotting.text_formatting import format_text
from dcm.reports.html_tables import MAX_TABLE_COLUMNS, HtmlTable, build_table
from dcm.reports.page import AuditBanner, Page
from dcm.reports.shell_commands import format_plugin_options
from dcm.scenarios.loading import MAX_DATA_BYTES
from dcm.storage.formatting import escape_formula
from dcm.storage.run_directory import AuditFinding
from dcm.sweeps.csv_reader import CompleteRowReader
from dcm.sweeps.manifest import MANIFEST_FILE
from dcm.sweeps.results import describe_warned_cells
from dcm.sweeps.statistics import (
    CONFIDENCE_LEVEL,
    ConfidenceInterval,
    PointStatistics,
    compute_point_statistics,
)
from dcm.sweeps.sweep_directory import RESULTS_FILE, SweepDirectory
from dcm.sweeps.sweep_plots import plot_metric
from dcm.workload.summary import RunSummary, Trait, select_keys

MAX_FIGURES = 4
"""Every sweep waits for its report, and each figure takes about 0.3 s."""
MAX_WARNING_LENGTH = 1000

type _CsvRow = Mapping[str, str]


def build_sweep_page(path: Path) -> Page:
    directory = SweepDirectory(path)
    manifest, (rows, is_truncated) = directory.manifest, _read_result_rows(directory)
    axes, failed_rows = manifest.axes, [row for row in rows if row["status"] != "ok"]
    points = _summarize_points(rows, axes, manifest.metrics)
    setup_keys = select_keys(RunSummary, Trait.SETUP)
    metrics = sorted(
        (
            name
            for name in manifest.metrics
            if any(math.isfinite(point.figures[name].mean) for point in points)
        ),
        key=lambda metric: (not _has_variation(points, metric), metric in setup_keys),
    )
    varying_metrics = [metric for metric in metrics if _has_variation(points, metric)] or metrics[:1]
    plotted_metrics = varying_metrics[:MAX_FIGURES]

    notes = [f"A sweep keeps no evidence and no ledger, so these numbers are read from {RESULTS_FILE}."]
    tables = [_build_means_table(points, metrics)]
    warnings = []
    if failed_rows:
        warnings.append(f"{len(failed_rows):,} of {len(rows):,} cells failed, and the means exclude them.")
        failures = [{key: row[key] for key in ("cell", *axes, "seed", "reason")} for row in failed_rows]
        tables.append(build_table("Failed cells", failures, RESULTS_FILE))
    if warned_rows := [row for row in rows if row.get("warning")]:
        warnings.append(format_text(describe_warned_cells(warned_rows, len(rows)), MAX_WARNING_LENGTH))
        cells = [{key: row[key] for key in ("cell", *axes, "seed", "warning")} for row in warned_rows]
        tables.append(build_table("Cells with a warning", cells, RESULTS_FILE))
    if is_truncated:
        warnings.append(f"The last row of {RESULTS_FILE} is incomplete, and was not read.")
    if plotted_metrics != varying_metrics:
        notes.append(f"The first {MAX_FIGURES} of the {len(varying_metrics)} metrics that vary are plotted.")
    if len(rows) != (expected_count := len(manifest.points) * manifest.seeds):
        warnings.append(
            f"{RESULTS_FILE} has {len(rows):,} cells, but {MANIFEST_FILE} defines {expected_count:,}."
        )
    counts = {
        "settings": len(points),
        "seeds": manifest.seeds,
        "cells": len(rows),
        "failed": len(failed_rows),
    }
    command = "dcm reproduce DIR" + format_plugin_options(manifest.plugins.values())
    return Page(
        title=format_text(manifest.name),
        subtitle=format_text(f"{manifest.kind} sweep over {', '.join([*axes, 'seed'])}"),
        banner=AuditBanner("unaudited", "Not audited: a sweep", notes, command=command, warnings=warnings),
        tiles={name: format_text(count) for name, count in counts.items()},
        figures=[
            plot_metric(metric, number, axes, points) for number, metric in enumerate(plotted_metrics, 1)
        ],
        tables=tables,
    )


def _read_result_rows(directory: SweepDirectory) -> tuple[list[_CsvRow], bool]:
    """Return the complete rows, and whether an incomplete one follows them."""
    manifest, path = directory.manifest, directory.path / RESULTS_FILE
    if not directory.has_file(RESULTS_FILE):
        raise InputError(f"{path} is missing: finish the sweep by repeating its command")
    try:
        reader = CompleteRowReader(
            RESULTS_FILE, io.BytesIO(directory.read_file(RESULTS_FILE, MAX_DATA_BYTES))
        )
        header, *rows = list(reader) or [[]]
    except AuditFinding as finding:
        raise InputError(f"cannot read {path}: {finding.detail}") from None
    header = [_unescape_formula(name) for name in header]
    for name in ("cell", *manifest.axes, "seed", "status", "reason", *manifest.metrics):
        if header.count(name) != 1:
            raise InputError(f"{path} has {'more than one' if name in header else 'no'} column {name!r:.60}")
    for row_number, row in enumerate(rows, 2):
        if row and len(row) != len(header):
            raise InputError(f"{path}, row {row_number}: expected {len(header)} values, found {len(row)}")
    if not any(rows):
        raise InputError(f"{path} has no complete row: write it again by repeating the sweep's command")
    named_rows: list[_CsvRow] = [
        dict(zip(header, map(_unescape_formula, row), strict=True)) for row in rows if row
    ]
    return named_rows, reader.is_truncated


def _unescape_formula(text: str) -> str:
    """Remove the leading quote that keeps a spreadsheet from evaluating `text`."""
    return text[1:] if text[:1] == "'" and escape_formula(text[1:]) == text else text


def _summarize_points(
    rows: Sequence[_CsvRow], axes: Sequence[str], metrics: Sequence[str]
) -> list[PointStatistics]:
    rows_by_labels: dict[tuple[str, ...], list[_CsvRow]] = {}
    for row in rows:
        successful_rows = rows_by_labels.setdefault(tuple(row[axis] for axis in axes), [])
        if row["status"] == "ok":
            successful_rows.append(row)
    return [
        compute_point_statistics(
            dict(zip(axes, labels, strict=True)),
            [{metric: _parse_metric(row, metric) for metric in metrics} for row in successful_rows],
            metrics,
            sum(bool(row.get("warning")) for row in successful_rows),
        )
        for labels, successful_rows in rows_by_labels.items()
    ]


def _parse_metric(row: _CsvRow, metric: str) -> float | None:
    try:
        return float(row[metric]) if row[metric] else None
    except ValueError:
        location = f"{RESULTS_FILE}, cell {row['cell']:.20}"
        raise InputError(f"{location}: {metric:.60} is {row[metric]!r:.60}, which is not a number") from None


def _has_variation(points: Sequence[PointStatistics], metric: str) -> bool:
    intervals = [point.figures[metric] for point in points if math.isfinite(point.figures[metric].mean)]
    means = {interval.mean for interval in intervals}
    return len(means) > 1 or any(interval.half_width > 0 for interval in intervals)


def _build_means_table(points: Sequence[PointStatistics], metrics: Sequence[str]) -> HtmlTable:
    rows = [
        {
            **point.labels,
            "seeds ok": f"{point.succeeded:,}{point.format_warning_suffix()}",
            **{
                metric: _format_interval(point.figures[metric]) for metric in metrics[: 2 * MAX_TABLE_COLUMNS]
            },
        }
        for point in points
    ]
    note = (
        f"Means over the seeds, ± half the {CONFIDENCE_LEVEL:.0%} confidence interval where the seeds differ."
    )
    return build_table("Results", rows, RESULTS_FILE, note, max_rows=500)


def _format_interval(interval: ConfidenceInterval) -> str:
    mean, half_width, _ = interval
    if math.isnan(mean):
        return ""
    return f"{mean:.4g} ± {half_width:.2g}" if half_width > 0 else f"{mean:.4g}"
