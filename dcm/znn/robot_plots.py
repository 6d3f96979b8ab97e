"""The report figures of `form = "robot"`: the tool path, the joints, the grasp error and the stick figure."""

import math
from array import array
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dcm.messages.serialization import Array
from dcm.plotting.axes import (
    add_legend,
    create_figure,
    describe_downsampling,
    format_round_axis,
    plot_curve,
    use_log_scale,
)
from dcm.plotting.captioned_figure import CaptionedFigure
from dcm.plotting.style import ARM_COLOURS, FIGURE_WIDTH, INK, RED
from dcm.plotting.text_formatting import format_label
from dcm.workload.plots import PlotData, StickFigure, count_rows
from dcm.znn.problems.problem import Problem
from dcm.znn.problems.robot.problem import RobotProblem
from dcm.znn.problems.robot.settings import MAX_ARMS

MAX_FRAMES = 5000
MAX_POINTS = 120_000
"""Of all frames together, which then take at most 1 MB of the page."""
MAX_PLOTTED_JOINTS = 64

_VIEWS = (("from above", 0, 1), ("from the side", 0, 2), ("from the front", 1, 2))


class RobotPlots:
    """Every `data` has at least one round."""

    figure_names = ("tool-path", "grasp-error", *(f"joints-{number}" for number in range(1, MAX_ARMS + 1)))

    def __init__(self, problem: RobotProblem, is_stream: bool) -> None:
        self._problem = problem
        self._mechanism = problem.mechanism
        self._is_stream = is_stream
        self._stream_targets = array("d")
        """Flattened rows: the round number and the target position of each usable sample."""
        self.columns = [f"X_{row}_1" for row in range(1, len(problem.joints) + 1)]

    def add_stream_sample(self, round_number: int, problem: Problem, index: int, X: Array) -> None:
        assert isinstance(problem, RobotProblem)
        self._mechanism = problem.mechanism  # the first sample determines the grasps
        self._stream_targets.extend((round_number, *problem.target.get_sample(index).value[:3]))

    def create_figures(self, data: PlotData) -> Iterator[CaptionedFigure]:
        if stick_figure := self.create_stick_figure(data):
            yield _plot_tool_path(stick_figure)
        if "grasp_error" in data.columns:
            yield _plot_grasp_error(data)
        start = 0
        for arm_index, arm in enumerate(self._problem.arms):
            stop = start + len(arm.joints)
            if stop <= MAX_PLOTTED_JOINTS:
                yield self._plot_joints(data, arm_index, range(start, stop))
            start = stop

    def create_stick_figure(self, data: PlotData) -> StickFigure | None:
        """Return None for a stream without samples, which only its evidence has."""
        if self._is_stream and not self._stream_targets:
            return None
        problem, mechanism, round_count = self._problem, self._mechanism, count_rows(data)
        point_counts = [len(arm.joints) + 3 for arm in problem.arms]
        stride = math.ceil(round_count / min(MAX_FRAMES, MAX_POINTS // sum(point_counts)))
        positions = np.column_stack([data.columns[column] for column in self.columns])
        round_numbers = range(0, round_count, stride)
        frames = [
            np.vstack([*mechanism.compute_skeletons(positions[round_number]), mechanism.origin + target])
            for round_number, target in zip(round_numbers, self._list_targets(round_numbers), strict=True)
        ]
        return StickFigure(np.array(frames), point_counts, stride, problem.period)

    def _list_targets(self, round_numbers: range) -> Array:
        """Return the position in the sample after each round."""
        if not self._is_stream:
            return np.array(
                [self._problem.target.get_sample(number + 1).value[:3] for number in round_numbers]
            )
        rows = np.array(self._stream_targets).reshape(-1, 4)
        return rows[np.searchsorted(rows[:, 0], round_numbers, "right").clip(max=len(rows) - 1), 1:]

    def _plot_joints(self, data: PlotData, arm_index: int, rows: range) -> CaptionedFigure:
        problem, round_count = self._problem, count_rows(data)
        durations = np.full(round_count, problem.period)
        if self._is_stream:  # After an early sample, an arm has less than a period.
            latest_times = np.fmax.accumulate(data.columns["t"])
            durations[1:] = np.fmin(data.columns["t"][1:] - latest_times[:-1], problem.period)
        figure = Figure(figsize=(FIGURE_WIDTH, 0.52 * len(rows) + 0.8))
        panels = figure.subplots(len(rows), 2, squeeze=False)
        for (position_axes, velocity_axes), row in zip(panels, rows, strict=True):
            joint, positions = problem.joints[row], data.columns[self.columns[row]]
            velocities = np.diff(positions, prepend=problem.initial[row, 0]) / durations
            _plot_within_limits(position_axes, positions, (joint.lower, joint.upper), arm_index)
            _plot_within_limits(velocity_axes, velocities, (-joint.velocity, joint.velocity), arm_index)
            label = format_label(joint.name, 1000)
            label = label if len(label) <= 16 else f"{label[:7]}…{label[-8:]}"
            position_axes.set_ylabel(label, rotation=0, ha="right", va="center", size=8)
        figure.align_ylabels()
        for axes, title in zip(panels[0], ("position", "velocity"), strict=True):
            axes.set_title(title)
        for axes in panels[-1]:
            format_round_axis(axes, round_count)
            axes.locator_params("x", nbins=4)
        caption = (
            "Each joint between its limits, in radians (metres if prismatic) and per second. "
            "The shaded areas are beyond the limits."
        )
        if rows.stop < len(problem.joints) and (
            rows.stop + len(problem.arms[arm_index + 1].joints) > MAX_PLOTTED_JOINTS
        ):
            caption += " Later arms are not plotted; rounds.csv contains all joints."
        title = f"Joints of arm {arm_index + 1}" if len(problem.arms) > 1 else "Joints"
        caption += describe_downsampling(round_count)
        return CaptionedFigure(f"joints-{arm_index + 1}", title, caption, figure)


def _plot_tool_path(stick_figure: StickFigure) -> CaptionedFigure:
    frames, point_counts, stride, _ = stick_figure
    indices = np.append(np.cumsum(point_counts) - 1, -1)
    *paths, target_path = points = frames[:, indices].swapaxes(0, 1)
    centre = (points.min(axis=(0, 1)) + points.max(axis=(0, 1))) / 2
    radius = max(0.58 * np.ptp(points, axis=(0, 1)).max(), 1e-3)
    figure = Figure(figsize=(FIGURE_WIDTH, 2.2))
    # Consecutive frames of a long run are too far apart to be joined.
    path_format, target_format = (".", ".") if stride > 1 or len(frames) == 1 else ("-", "--")
    for axes, (title, *view) in zip(figure.subplots(1, len(_VIEWS)), _VIEWS, strict=True):
        for index, path in enumerate(paths):
            label = f"arm {index + 1}" if len(paths) > 1 else "tool"
            width = 2.5 + 2 * (len(paths) - 1 - index) / max(len(paths) - 1, 1)
            axes.plot(*path.T[view], path_format, c=_get_colour(index), lw=width, ms=width, label=label)
        axes.plot(*target_path.T[view], target_format, c=INK, lw=0.8, ms=0.8, label="target")
        xlim, ylim = ((centre[axis] - radius, centre[axis] + radius) for axis in view)
        xlabel, ylabel = (f"{'xyz'[axis]} (m)" for axis in view)
        axes.set(title=title, xlabel=xlabel, ylabel=ylabel, xlim=xlim, ylim=ylim, box_aspect=1)
        axes.locator_params(nbins=3)
    add_legend(figure)
    subject = "the object, as each arm holds it," if len(paths) > 1 else "the tool"
    caption = f"The position of {subject} against the target, at one scale in all views."
    if stride > 1:
        caption += f" One in every {stride:,} rounds is plotted."
    return CaptionedFigure("tool-path", "Tool path and target", caption, figure)


def _plot_grasp_error(data: PlotData) -> CaptionedFigure:
    errors, round_count = data.columns["grasp_error"], count_rows(data)
    figure, axes = create_figure()
    plot_curve(axes, np.arange(round_count, dtype=float), errors)
    use_log_scale(axes)
    format_round_axis(axes, round_count)
    axes.set_ylabel("grasp error")
    caption = (
        "The largest distance between the object poses that two arms imply, in metres and radians: "
        "how much the arms would deform the object."
    )
    caption += describe_downsampling(round_count)
    return CaptionedFigure("grasp-error", "Grasp error", caption, figure, axes)


def _get_colour(arm_index: int) -> str:
    return ARM_COLOURS[arm_index % len(ARM_COLOURS)]


def _plot_within_limits(axes: Axes, values: Array, limits: Sequence[float], arm_index: int) -> None:
    finite_limits = [limit for limit in limits if abs(limit) < 1e9]  # URDFs write 1e16 for "no limit"
    bottom, top = min(values.min(), *finite_limits, math.inf), max(values.max(), *finite_limits, -math.inf)
    margin = 0.15 * max(top - bottom, 1e-3)
    for limit, edge in zip(limits, (bottom - margin, top + margin), strict=True):
        if limit in finite_limits:
            axes.axhspan(limit, edge, color=RED, alpha=0.22, linewidth=0)
    plot_curve(axes, np.arange(len(values), dtype=float), values, color=_get_colour(arm_index))
    axes.set(ylim=(bottom - margin, top + margin), xlim=(-0.5, len(values) - 0.5), xticks=[])
    axes.set_yticks([bottom, top], [f"{bottom:.3g}", f"{top:.3g}"])
    axes.grid(False)
