"""Creates and reads a sweep directory: its manifest, and the scenario and data files of each point."""

import os
import shutil
from pathlib import Path

import msgspec

from dcm.errors import InputError
from dcm.scenarios.dotted_keys import expand_wildcards, get_dotted_value
from dcm.scenarios.loading import MAX_DATA_BYTES, MAX_SCENARIO_BYTES, build_scenario, load, parse_toml
from dcm.scenarios.plugins import explain_missing_plugins
from dcm.scenarios.rule_export import export_main_rules
from dcm.storage.atomic_files import stage_directory
from dcm.storage.run_directory import SCENARIO_FILE, AuditFinding, RunDirectory
from dcm.sweeps import format_1
from dcm.sweeps.manifest import MANIFEST_FILE, Manifest
from dcm.sweeps.plan import Label, Plan, PlanBuilder, check_grid_size
from dcm.workload.scenario import Scenario

RESULTS_FILE = "results.csv"
TABLE_FILE = "table.tex"


class SweepDirectory(RunDirectory):
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        try:
            content = self.read_file(MANIFEST_FILE, MAX_SCENARIO_BYTES)
            self.manifest = msgspec.json.decode(content, type=Manifest)
        except (AuditFinding, ValueError, RecursionError) as error:
            manifest_path = self.path / MANIFEST_FILE
            raise InputError(f"{manifest_path} is not a sweep manifest of format 1 or 2: {error}") from None

    def load_plan(self) -> Plan:
        """Raise AuditFinding if a stored point contradicts the manifest."""
        manifest, builder = self.manifest, PlanBuilder()
        check_grid_size(len(manifest.points), manifest.seeds)
        for point_number, labels in enumerate(manifest.points, 1):
            if len(labels) != len(manifest.axes):
                detail = f"point {point_number} has {len(labels)} values for {len(manifest.axes)} axes"
                raise AuditFinding(MANIFEST_FILE, "format", detail)
            prefix = _get_point_prefix(point_number)
            scenario = load_stored_scenario(self, prefix, manifest.format, manifest.plugins)
            if scenario.ledger != "none":  # a replay would connect to that address and pay for gas
                detail = 'a sweep keeps no ledger: expected ledger = "none"'
                raise AuditFinding(prefix + SCENARIO_FILE, "format", detail)
            for key, label in zip(manifest.axes, labels, strict=True):
                if not _matches_label(scenario, key, label):
                    detail = (
                        f"the scenario does not have {key:.60} = {label!r:.60}, as {MANIFEST_FILE} states"
                    )
                    raise AuditFinding(prefix + SCENARIO_FILE, "format", detail)
            builder.add_point(labels, scenario)
        seeds = range(manifest.first_seed, manifest.first_seed + manifest.seeds)
        return builder.build_plan(manifest.name, manifest.kind, manifest.axes, seeds, manifest.format)


def load_stored_scenario(
    directory: RunDirectory, prefix: str, stored_format: int, plugin_files: object
) -> Scenario:
    """Load an untrusted scenario.toml. Raise AuditFinding if it names a file outside `directory`."""
    origin = str(directory.path / prefix / SCENARIO_FILE)
    table = parse_toml(directory.read_file(prefix + SCENARIO_FILE, MAX_SCENARIO_BYTES), origin)
    with explain_missing_plugins(plugin_files):
        return build_scenario(
            table,
            origin,
            lambda name: directory.read_file(prefix + name, MAX_DATA_BYTES),
            stored_format=stored_format,
        )


def prepare_sweep_directory(path: Path, plan: Plan, manifest: Manifest) -> None:
    """Create the directory for `plan`, or verify that the existing one was created for the same sweep."""
    if not os.path.lexists(path):
        _create_sweep_directory(path, plan, manifest)
        return
    if not os.path.lexists(path / MANIFEST_FILE):
        raise InputError(f"{path} exists already and holds no sweep: choose another --out")
    stored_manifest = SweepDirectory(path).manifest
    format_1.check_resumable(path, stored_manifest)
    if difference := stored_manifest.describe_difference(manifest):
        raise InputError(f"{path} holds another sweep, with {difference}: choose another --out")


def _get_point_prefix(point_number: int) -> str:
    return f"points/{point_number}/"


def _matches_label(scenario: Scenario, key: str, label: Label) -> bool:
    """Labels of variants, data files, lists and tables cannot be verified, and always match."""
    value = get_dotted_value(scenario.table, key)
    is_file_key = key in expand_wildcards(scenario.table, scenario.file_keys)
    if value == label or not isinstance(value, Label) or is_file_key:
        return True
    try:  # loading may have normalized the value
        return load(scenario, {key: None if label == "null" else label}).to_toml() == scenario.to_toml()
    except InputError:
        return False


def _create_sweep_directory(path: Path, plan: Plan, manifest: Manifest) -> None:
    with stage_directory(path) as staging_directory:
        written_files: dict[bytes, Path] = {}
        for point_number, point in enumerate(plan.points, 1):
            point_directory = staging_directory / _get_point_prefix(point_number)
            point_directory.mkdir(parents=True)
            (point_directory / SCENARIO_FILE).write_bytes(point.scenario)
            for name, (content, _) in point.files.items():
                if content in written_files:
                    _link_or_copy_file(written_files[content], point_directory / name)
                else:
                    written_files[content] = point_directory / name
                    written_files[content].write_bytes(content)
        export_main_rules(plan.user_rules, staging_directory, path, "reproduce")
        manifest.write_file(staging_directory)


def _link_or_copy_file(source: Path, destination: Path) -> None:
    try:
        destination.hardlink_to(source)
    except OSError:  # not every file system supports hard links
        shutil.copyfile(source, destination)
