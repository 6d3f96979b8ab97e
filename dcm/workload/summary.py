"""The schema of summary.json.

A summary is one flat table: the fields of `RunSummary`, and those of the kind's `Scenario.summary_type`.
Each field's annotation carries its traits, by which the audit, sweeps, reports and the terminal select keys.
"""

from collections.abc import Collection, Mapping, Sequence
from enum import Flag, auto
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, get_type_hints

import msgspec

type RunStatus = Literal["unfinished", "complete", "stopped"]
"""A run is unfinished from deployment on, and stays so if it is killed."""


class Trait(Flag):
    SEALED_ONLY = auto()
    """The audit does not derive the value. Only the seal protects it."""
    NOT_REPRODUCIBLE = auto()
    """The value depends on the keys, the chain, the machine or the version, and not on the scenario alone."""
    METADATA = auto()
    """It describes the file, so reports do not list it."""
    IDENTITY = auto()
    """It identifies the run or its participants."""
    SETUP = auto()
    """A count that describes how much was run, and not the quality of the method."""
    NOT_PRINTED = auto()
    """The terminal omits it."""


class Tile(NamedTuple):
    """A report shows the field above its figures, under this label."""

    label: str


_FILE_INFO = Trait.METADATA | Trait.NOT_PRINTED
_DEPLOYMENT_INFO = Trait.IDENTITY | Trait.NOT_REPRODUCIBLE | Trait.NOT_PRINTED
_UNVERIFIABLE = Trait.SEALED_ONLY | Trait.NOT_REPRODUCIBLE


class _RequiredIdentityFields(TypedDict):
    format: Annotated[int, _FILE_INFO | Trait.NOT_REPRODUCIBLE]
    kind: Annotated[str, _FILE_INFO]
    name: Annotated[str, _FILE_INFO]
    run: Annotated[str, _DEPLOYMENT_INFO]
    signature: Annotated[str, Trait.IDENTITY | Trait.NOT_REPRODUCIBLE]
    contract: Annotated[str | None, _DEPLOYMENT_INFO]
    aggregators: Annotated[list[str], _DEPLOYMENT_INFO]


class IdentityFields(_RequiredIdentityFields, total=False):
    """The fields that follow from the genesis config and the scenario."""

    genesis: Annotated[str, Trait.IDENTITY | Trait.NOT_REPRODUCIBLE]


class ConsensusFields(TypedDict, total=False):
    """The fields that follow from the certified rounds, for every kind."""

    rounds: Annotated[int, Trait.SETUP, Tile("rounds")]
    head: Annotated[str, Trait.IDENTITY | Trait.NOT_REPRODUCIBLE]
    view_changes: Annotated[int, Trait.SETUP, Tile("view changes")]
    silenced: list[str]
    faulty_aggregators: list[str]
    replaced_aggregators: list[str]
    successors: Annotated[dict[str, str], _DEPLOYMENT_INFO]
    source: Annotated[str, _DEPLOYMENT_INFO]
    stream_ending: str


class _StatusField(TypedDict):
    status: Annotated[RunStatus, Trait.NOT_PRINTED]


class RunSummary(IdentityFields, _StatusField, ConsensusFields, total=False):
    versions: Annotated[dict[str, str], _DEPLOYMENT_INFO | Trait.SEALED_ONLY]
    plugins: Annotated[dict[str, str], _DEPLOYMENT_INFO | Trait.SEALED_ONLY]
    reason: Annotated[str, _UNVERIFIABLE | Trait.NOT_PRINTED]
    warnings: Annotated[list[str], _UNVERIFIABLE | _FILE_INFO]
    """Present only with `plugins`, for a reader who cannot load the scenario without them."""
    gas: Annotated[int, Trait.NOT_REPRODUCIBLE]
    last_block: Annotated[int, _UNVERIFIABLE | _FILE_INFO]
    last_block_hash: Annotated[str, _UNVERIFIABLE | _FILE_INFO]
    files: Annotated[dict[str, str], _UNVERIFIABLE | _FILE_INFO]
    sealed_by: Annotated[str, _DEPLOYMENT_INFO | Trait.SEALED_ONLY]
    seal: Annotated[str, _UNVERIFIABLE | _FILE_INFO]


class SummaryTable(NamedTuple):
    """A kind's own presentation of part of a summary, for the terminal and the report."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str
    replaced_keys: Collection[str]
    """The keys whose values the table and its note show."""
    minor_keys: Collection[str] = ()
    """Further keys that the terminal omits beside this table."""


@cache
def _get_annotations(summary_type: type) -> Mapping[str, tuple[object, ...]]:
    hints = get_type_hints(RunSummary, include_extras=True) | get_type_hints(
        summary_type, include_extras=True
    )
    return {key: getattr(hint, "__metadata__", ()) for key, hint in hints.items()}


def select_keys(summary_type: type, traits: Trait) -> list[str]:
    """The keys of `RunSummary` and of a kind's `summary_type` that have any of `traits`."""
    return [
        key
        for key, annotations in _get_annotations(summary_type).items()
        if any(isinstance(annotation, Trait) and annotation & traits for annotation in annotations)
    ]


def get_tile_labels(summary_type: type) -> dict[str, str]:
    """The label of each key that a report shows as a tile."""
    return {
        key: annotation.label
        for key, annotations in _get_annotations(summary_type).items()
        for annotation in annotations
        if isinstance(annotation, Tile)
    }


def parse_kind_fields[Summary](summary: Mapping[str, Any], summary_type: type[Summary]) -> Summary:
    """Return a kind's fields of a summary that may be unaudited, or no fields if a type is wrong."""
    try:
        return msgspec.convert(dict(summary), summary_type)
    except msgspec.ValidationError, UnicodeError:
        return summary_type()
