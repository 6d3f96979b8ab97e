"""`dcm.sweep`: runs a sweep and writes its report."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from dcm.runs.recorder import ProgressCallback
from dcm.scenarios.loading import ScenarioSource
from dcm.sweeps.plan import create_plan
from dcm.sweeps.results import Sweep
from dcm.sweeps.runner import complete_sweep, create_executor
from dcm.workload.scenario import PublishedFile


def sweep(
    scenario: ScenarioSource,
    out: str | Path,
    *,
    seeds: int,
    vary: Mapping[str, Iterable[Any]] | None = None,
    overrides: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
    on_publish: Callable[[Iterable[tuple[str, PublishedFile]]], None] | None = None,
) -> Sweep:
    """Run each variant with each combination of `vary`, on the same `seeds` seeds.

    A repeated call with the same `out` runs only the missing cells. `vary` and `overrides` take dotted keys.
    `on_publish` is called with the data files of all points, by name, before they are written.
    """
    plan = create_plan(scenario, vary or {}, seeds, overrides or {})
    if on_publish:
        on_publish(item for point in plan.points for item in point.files.items())
    with (
        closing(create_executor(plan, jobs, scheduler)) as executor,
        complete_sweep(plan, Path(out), executor, progress, on_start=import_report_writer) as result,
    ):
        write_report = import_report_writer()
        write_report(result.path)
    return result


def import_report_writer() -> Callable[[Path], object]:
    """The plotting libraries are slow to import, so a sweep imports them while its first cells run."""
    from dcm.api.report_writer import report

    return report
