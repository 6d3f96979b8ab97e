"""The reader of users' CSV files and workbooks. Ambiguous input raises InputError."""

from dcm.tables.header import normalize_name
from dcm.tables.projection import Projection, project_table
from dcm.tables.size_limits import MAX_BYTES
from dcm.tables.table import Table

__all__ = ["MAX_BYTES", "Projection", "Table", "normalize_name", "project_table"]
