"""sweep.json: the description of a sweep, and the digests of everything that its results depend on."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec

from dcm.runs.summary import get_versions
from dcm.storage.atomic_files import write_atomically
from dcm.sweeps.plan import Label, Plan

MANIFEST_FILE = "sweep.json"

_DIGEST_DIFFERENCES = {
    "values": "other values",
    "scenario": "another scenario or other --set keys",
    "data": "other data",
    "code": "other plug-in code (or code whose source could not be verified)",
}


class Manifest(msgspec.Struct):
    format: Literal[1, 2]
    name: str
    kind: str
    status: Literal["unfinished", "complete"]
    axes: list[str]
    metrics: list[str]
    seeds: int
    first_seed: int
    points: Annotated[list[list[Label]], msgspec.Meta(min_length=1)]
    plugins: dict[str, str]
    versions: dict[str, str]
    digests: dict[str, str]

    @classmethod
    def from_plan(cls, plan: Plan, code_digest: str) -> Self:
        return cls(
            format=2,
            name=plan.name,
            kind=plan.kind,
            status="unfinished",
            axes=list(plan.axes),
            metrics=[],
            seeds=len(plan.seeds),
            first_seed=plan.seeds.start,
            points=[list(point.labels) for point in plan.points],
            plugins=dict(plan.plugin_files),
            versions=dict(get_versions()),
            digests={**_compute_input_digests(plan), "code": code_digest},
        )

    def write_file(self, directory: Path) -> None:
        write_atomically(directory / MANIFEST_FILE, msgspec.json.format(msgspec.json.encode(self)) + b"\n")

    def describe_difference(self, other: Manifest) -> str | None:
        """Return the first property of this sweep that differs from `other`, or None if there is none."""
        if self.axes != other.axes:
            return f"the axes {', '.join(self.axes)}" if self.axes else "no axes"
        if (self.seeds, self.first_seed) != (other.seeds, other.first_seed):
            return f"{self.seeds} seeds starting at {self.first_seed}"
        for package in ("dcm", "numpy"):
            if self.versions.get(package) != other.versions[package]:
                return f"{package} {self.versions.get(package)}"
        for key, description in _DIGEST_DIFFERENCES.items():
            if self.digests.get(key) != other.digests[key]:
                return description
        return None


def _compute_input_digests(plan: Plan) -> dict[str, str]:
    hash_content = cache(lambda content: hashlib.sha256(content).digest())  # points share their data files
    inputs = {
        "values": [json.dumps([point.labels for point in plan.points]).encode()],
        "scenario": [point.scenario for point in plan.points],
        "data": [file.content for point in plan.points for file in point.files.values()],
    }
    return {
        key: hashlib.sha256(b"".join(map(hash_content, parts))).hexdigest() for key, parts in inputs.items()
    }
