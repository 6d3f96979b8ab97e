"""Node names in users' files. A typo is rejected, since it would otherwise create an additional node."""

from collections.abc import Sequence
from unicodedata import normalize

from dcm.diffusion.topology.graph import MAX_NAME_LENGTH
from dcm.tables import Table, normalize_name
from dcm.tables.labels import compute_label_key
from dcm.tables.numbers import is_missing_value


def read_labels(table: Table, columns: Sequence[str]) -> list[list[str]]:
    """Return the cells of each column. Every cell must be a node name, with one spelling per node.

    The notations of one number, such as 44, 44.0 and 00044, are replaced by the first of them.
    """
    aliases: dict[str, str] = {}
    spellings: dict[str, str] = {}
    labels = [[normalize("NFC", cell) for cell in table.read_text(column)] for column in columns]
    for column, cells in zip(columns, labels, strict=True):
        for label in dict.fromkeys(cells):
            key = normalize_name(label) if table.is_format_1 else compute_label_key(label)
            first_spelling = spellings.setdefault(key.rstrip("."), label)
            if not 0 < len(label) <= MAX_NAME_LENGTH:
                problem = f"is not a valid node name: it must have 1 to {MAX_NAME_LENGTH} characters"
            elif is_missing_value(label, include_errors=not table.is_format_1):
                problem = "marks a missing value: enter the node name, or rename the node if this is its name"
            elif first_spelling != label and key.isdigit() and not table.is_format_1:
                aliases[label] = first_spelling
                continue
            elif first_spelling != label:
                problem = f"is spelt {first_spelling!r} above: use one spelling"
            else:
                continue
            raise table.create_cell_error(cells.index(label), column, problem)
    return [[aliases.get(label, label) for label in cells] for cells in labels] if aliases else labels
