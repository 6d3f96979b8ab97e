"""The figure that compares each node's coefficients with the batch fit of a data file."""

from collections.abc import Mapping, Sequence

import numpy as np

from dcm.diffusion.fitting.convergence import CONVERGENCE_TOLERANCE
from dcm.diffusion.sources.file_source import FileSource
from dcm.plotting.axes import add_legend, create_term_figure
from dcm.plotting.captioned_figure import CaptionedFigure
from dcm.plotting.limits import MAX_PLOTTED_TERMS
from dcm.plotting.style import BLUE, GREEN, INK
from dcm.storage.formatting import CsvValue

FIT_FIGURE = "fit"
MAX_PLOTTED_NODES = 200


def plot_batch_fit_gaps(
    source: FileSource, nodes: Sequence[Mapping[str, CsvValue]]
) -> CaptionedFigure | None:
    """`nodes` are rows of nodes.csv. Return None if no honest node has a final estimate."""
    honest_nodes = [node for node in nodes if node.get("cluster") is not None and not node["attacked"]]
    if not honest_nodes:
        return None
    weights = np.array([[node[f"w_{term}"] for term in source.terms] for node in honest_nodes], np.float64)
    gaps = (weights - source.batch_fit.weights) / source.batch_fit.standard_errors
    term_indices = np.sort(np.argsort(-abs(gaps).max(axis=0))[:MAX_PLOTTED_TERMS])
    node_indices = np.argsort(-abs(gaps).max(axis=1))[:MAX_PLOTTED_NODES]
    term_count, node_count = len(term_indices), len(node_indices)

    figure, axes = create_term_figure([source.terms[index] for index in term_indices])
    y_positions = np.arange(term_count)
    axes.plot(
        gaps[node_indices][:, term_indices].ravel(),
        np.tile(y_positions, node_count),
        label="honest node",
        marker="o",
        linestyle="none",
        ms=4,
        mew=0,
        alpha=0.6,
        color=BLUE,
    )
    axes.axvline(0, color=INK, linewidth=0.8, linestyle="-", label="batch fit")
    axes.axvspan(
        -CONVERGENCE_TOLERANCE, CONVERGENCE_TOLERANCE, color=GREEN, alpha=0.13, lw=0, label="converged"
    )
    x_limit = 1.15 * max(1.5 * CONVERGENCE_TOLERANCE, abs(gaps).max())
    axes.set_xlim(-x_limit, x_limit)
    axes.set_xlabel("distance from the batch fit, in standard errors")
    add_legend(figure)

    caption = "Each honest node's final coefficients, minus those of a centralised fit to all rows."
    if term_count < len(source.terms) or node_count < len(honest_nodes):
        caption += f" Truncated to the {term_count} terms and {node_count} nodes with the largest gaps."
    return CaptionedFigure(FIT_FIGURE, "The nodes against the batch fit", caption, figure)
