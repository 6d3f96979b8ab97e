"""The sentences of a summary, derived from its codes and numbers."""

from dcm.diffusion.experiment import Experiment
from dcm.diffusion.fitting.verdict import describe_verdict
from dcm.diffusion.sources.file_source import FileSource
from dcm.diffusion.summary import DiffusionSummary


def derive_sentences(experiment: Experiment, summary: DiffusionSummary) -> dict[str, str]:
    """Return `unsigned` and `verdict`, as far as `summary` has the fields that they describe."""
    sentences = {}
    if summary.keys() >= {"signed_rounds", "rounds", "trials"}:
        sentences["unsigned"] = describe_unsigned(
            summary["signed_rounds"], summary["rounds"], summary["trials"]
        )
    if "verdict_code" in summary and isinstance(experiment.source, FileSource):
        sentences["verdict"] = describe_verdict(summary, experiment, experiment.source)
    return sentences


def describe_unsigned(signed_rounds: int, round_count: int, trial_count: int) -> str:
    """Name the reported rounds and trials that have no signatures."""
    if not signed_rounds:
        return "everything"
    ranges = []
    if signed_rounds < round_count:
        ranges.append(f"rounds {signed_rounds} to {round_count - 1} of trial 1")
    if trial_count > 1:
        ranges.append("trial 2" if trial_count == 2 else f"trials 2 to {trial_count}")
    return ", and ".join(ranges) or "nothing"
