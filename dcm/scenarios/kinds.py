"""The table of scenario kinds. No other generic module names a kind."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from dcm.errors import InputError, describe_unknown_name
from dcm.workload.private_data import LoadedSites
from dcm.workload.protocols import Workload
from dcm.workload.scenario import Scenario

if TYPE_CHECKING:
    from dcm.workload.plots import PlotProvider  # it imports matplotlib


class ScenarioKind(NamedTuple):
    """A kind's package and classes, as `module:name` in it. Each is imported only when a command needs it."""

    package: str
    scenario: str
    workload: str
    plot_provider: str

    def import_class(self, path: str) -> Any:
        return resolve_name(f"{self.package}.{path}")


KINDS = {
    "znn": ScenarioKind(
        "dcm.znn", "scenario:ZnnScenario", "workload_factory:create_workload", "plots:ZnnPlotProvider"
    ),
    "diffusion": ScenarioKind(
        "dcm.diffusion",
        "scenario:DiffusionScenario",
        "workload:DiffusionWorkload",
        "plots:DiffusionPlotProvider",
    ),
    "federated": ScenarioKind(
        "dcm.federated",
        "scenario:FederatedScenario",
        "workload:FederatedWorkload",
        "plots:FederatedPlotProvider",
    ),
}


def get_scenario_class(kind_name: object) -> type[Scenario]:
    """Raises InputError unless `kind_name` is a key of KINDS."""
    if not isinstance(kind_name, str):
        raise InputError(f'kind is missing: begin with kind = "znn" (the kinds are {", ".join(KINDS)})')
    if kind_name not in KINDS:
        raise InputError(describe_unknown_name("kind", kind_name, KINDS))
    kind = KINDS[kind_name]
    scenario_class: type[Scenario] = kind.import_class(kind.scenario)
    return scenario_class


def create_workload(scenario: Scenario, sites: LoadedSites | None = None) -> Workload:
    """`sites` has the private file of each site that the workload will create a worker for."""
    kind = KINDS[scenario.kind]
    workload_class = kind.import_class(kind.workload)
    workload: Workload = workload_class(scenario, sites) if sites else workload_class(scenario)
    return workload


def get_plot_provider_class(kind_name: str) -> type[PlotProvider]:
    kind = KINDS[kind_name]
    provider_class: type[PlotProvider] = kind.import_class(kind.plot_provider)
    return provider_class


def create_plot_provider(scenario: Scenario) -> PlotProvider:
    return get_plot_provider_class(scenario.kind)(scenario)  # type: ignore[call-arg]
