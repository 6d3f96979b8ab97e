"""The public functions of the kinds that fit a regression: `dcm.fitted` and `dcm.analyse`."""

from pathlib import Path

from dcm.diffusion.analysis import Analysis, analyse_experiment
from dcm.diffusion.scenario import DiffusionScenario
from dcm.errors import InputError
from dcm.regression.fitted_model import Fit
from dcm.runs.result import Result
from dcm.runs.stored_run import StoredRun
from dcm.scenarios.loading import ScenarioSource, load
from dcm.storage.run_directory import AuditFinding


def fitted(run: Result | str | Path) -> Fit:
    """Return the model of a run that fitted a file or sites' files, given its result or its run directory.

    The run directory is not audited.
    """
    try:
        loaded_run = run if isinstance(run, Result) else StoredRun(run)
    except AuditFinding as finding:
        raise InputError(f"{run}: {finding}") from None
    model = loaded_run.scenario.create_fitted_model(loaded_run.summary)
    assert isinstance(model, Fit)
    return model


def analyse(scenario: ScenarioSource) -> Analysis:
    """Return the step-size bounds and operation counts of a diffusion scenario."""
    if not isinstance(loaded := load(scenario), DiffusionScenario):
        raise InputError(f'{loaded.origin}: analyse requires kind = "diffusion", not "{loaded.kind}"')
    return analyse_experiment(loaded.experiment)
