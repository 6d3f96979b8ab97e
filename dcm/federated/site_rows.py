"""Reads a site's file. Its error messages quote cells, so they stay at the site."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from dcm.federated.settings import SiteDataSettings
from dcm.numerics.array_types import IntArray
from dcm.regression.observations import Observations, censor_readings
from dcm.regression.table_rows import check_matrix_size, flag_complete_rows, read_model_target
from dcm.tables import Table, normalize_name
from dcm.tables.decoding import FileOptions
from dcm.tables.exclusions import apply_exclusions
from dcm.tables.inputs import read_declared_levels
from dcm.tables.measurements import read_measurements
from dcm.tables.workbooks import is_workbook
from dcm.workload.private_data import DATA_FRAME_NAME, SiteFile

_TEXT_INPUT_NOTE = "; to read the column as categories, declare them in data.levels"


class SiteRows(NamedTuple):
    """A site's complete rows."""

    observations: Observations
    line_numbers: IntArray
    skipped_count: int
    """The number of rows with a missing target or input."""
    units: Mapping[str, str]
    """By numeric column, the text in the file's first row of units, if it has one."""


def read_site_rows(settings: SiteDataSettings, site: str, file: SiteFile) -> SiteRows:
    has_encoding = PurePath(file.name).name != DATA_FRAME_NAME and not is_workbook(file.content)
    encoding = _select_option(settings.encoding, site) if has_encoding else None
    options = FileOptions(encoding, _select_option(settings.sheet, site))
    table = Table(file.name, file.content, [settings.target], options=options)
    settings = _drop_absent_columns(settings, table)
    check_matrix_size(table, len(table), len(settings.terms))
    excluded_columns = [column for column in settings.exclude or () if column in table]
    target = read_model_target(
        table, settings, apply_exclusions(table, excluded_columns, settings.named_columns)
    )
    x = np.empty((len(table), len(settings.inputs)))
    for index, column in enumerate(settings.inputs):
        if levels := settings.expansion.categories.get(index):
            x[:, index] = read_declared_levels(table, column, levels, settings.missing)
        else:
            x[:, index] = read_measurements(table, column, settings.missing, _TEXT_INPUT_NOTE)
    regressors = settings.expansion.build_regressors(x)
    is_complete = flag_complete_rows(
        table.name, [*settings.terms, settings.target], regressors, target.readings
    )
    nodes = np.zeros(len(table), np.int64)
    observations = censor_readings(regressors, target.readings, nodes, *target.get_bounds())
    units = {
        column: normalize_name(row[table.get_column_index(column)]).strip("[]() -")
        for row in table.unit_rows[:1]
        for column in settings.numeric_columns
    }
    skipped_count = len(table) - int(is_complete.sum())
    return SiteRows(
        observations.select_rows(is_complete), table.line_numbers[is_complete], skipped_count, units
    )


def _drop_absent_columns(settings: SiteDataSettings, table: Table) -> SiteDataSettings:
    """A file that writes its non-detects like <0.5 needs no column of lower limits or of flags."""
    columns = {"lower": settings.lower, "censored": settings.censored}
    absent_keys = [key for key, column in columns.items() if isinstance(column, str) and column not in table]
    if absent_keys and any(cell.startswith(("<", "≤")) for cell in table.read_text(settings.target)):
        return settings.model_copy(update=dict.fromkeys(absent_keys))
    return settings


def _select_option(option: str | dict[str, str] | None, site: str) -> str | None:
    return option.get(site) if isinstance(option, dict) else option
