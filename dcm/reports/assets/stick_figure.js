// The arms of a robot run in orthographic projection. `points` is the output of _quantize_points in round_inspector.py.
const VIEW_WIDTH = 700;
const VIEW_MARGIN = 16;
const ELEVATION = (22 * Math.PI) / 180;

function createSvgElement(tagName, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tagName);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

// Returns the spacing and the lines of a horizontal grid under all of `positions`.
function createFloor(positions, height) {
  const ranges = [0, 1].map((axis) => findRange(positions.map((position) => position[axis])));
  const size = Math.max(...ranges.map(([min, max]) => max - min), findRange(positions.map(([, , z]) => z))[1]) || 1;
  const spacing = 10 ** Math.round(Math.log10(size / 8));
  const [xs, ys] = ranges.map(([min, max]) =>
    Array.from({ length: Math.ceil((max - min) / spacing) + 3 }, (_, index) => min + (index - 1) * spacing),
  );
  const lines = [
    ...xs.map((x) => [ys[0], ys.at(-1)].map((y) => [x, y, height])),
    ...ys.map((y) => [xs[0], xs.at(-1)].map((x) => [x, y, height])),
  ];
  return { spacing, lines };
}

function findRange(values) {
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}

// Returns a function that draws a round, or nothing for null.
function attachStickFigure(container, figure, points) {
  const [svg, azimuthInput, caption] = ["svg", "input", "figcaption"].map((name) => container.querySelector(name));
  const pointCount = figure.point_counts.reduce((sum, count) => sum + count, 1);
  const frameCount = points.length / (3 * pointCount);
  // By point and frame. The last point is the target.
  const tracks = Array.from({ length: pointCount }, (_, point) =>
    Array.from({ length: frameCount }, (_, frame) =>
      [0, 1, 2].map((axis) => figure.unit * points[(3 * point + axis) * frameCount + frame]),
    ),
  );
  let pointOffset = 0;
  const arms = figure.point_counts.map((count) => tracks.slice(pointOffset, (pointOffset += count)));
  const floor = createFloor(tracks.flat(), Math.min(...arms.map(([base]) => base[0][2])));
  const [background, foreground] = [createSvgElement("g", {}), createSvgElement("g", {})];
  svg.append(background, foreground);
  let project, shownRound = null;

  const formatPoints = (positions) => positions.map((position) => project(position).map((value) => value.toFixed(1))).join(" ");
  const drawLine = (positions, stroke, width, attributes = {}) =>
    createSvgElement("polyline", { points: formatPoints(positions), stroke, "stroke-width": width, ...attributes });
  const drawCircle = (position, radius, stroke, fill) => {
    const [cx, cy] = project(position);
    return createSvgElement("circle", { cx, cy, r: radius, stroke, fill, "stroke-width": 2 });
  };

  function updateView() {
    const azimuth = (azimuthInput.valueAsNumber * Math.PI) / 180;
    const [cos, sin] = [Math.cos(azimuth), Math.sin(azimuth)];
    const rotate = ([x, y, z]) => [x * cos - y * sin, -(x * sin + y * cos) * Math.sin(ELEVATION) - z * Math.cos(ELEVATION)];
    const rotated = [...tracks.flat(), ...floor.lines.flat()].map(rotate);
    const ranges = [0, 1].map((axis) => findRange(rotated.map((position) => position[axis])));
    // A constant aspect ratio, so that the view angle's slider does not move while it is dragged.
    const viewSize = [VIEW_WIDTH, 0.6 * VIEW_WIDTH];
    const scale = Math.min(...ranges.map(([min, max], axis) => (viewSize[axis] - 2 * VIEW_MARGIN) / (max - min)));
    project = (position) =>
      rotate(position).map((value, axis) => viewSize[axis] / 2 + scale * (value - (ranges[axis][0] + ranges[axis][1]) / 2));
    svg.setAttribute("viewBox", `0 0 ${viewSize.join(" ")}`);
    // Consecutive frames of a long run are too far apart to be joined.
    const targetPath =
      figure.rounds_per_frame === 1
        ? drawLine(tracks.at(-1), "#1a1a1a", 1.2, { "stroke-dasharray": "4 4" })
        : createSvgElement("path", { d: tracks.at(-1).map((position) => `M${formatPoints([position])}h0`).join(""), stroke: "#1a1a1a" });
    background.replaceChildren(...floor.lines.map((line) => drawLine(line, "#d5d9dd", 1)), targetPath);
    drawRound(shownRound);
  }

  function drawArm(arm, index, frame) {
    const positions = arm.map((track) => track[frame]);
    const colour = figure.colours[index % figure.colours.length];
    return [
      drawLine(positions.slice(0, -1), colour, 9, { class: "arm" }),
      drawLine(positions.slice(-2), "#50565c", 6),
      drawCircle(positions[0], 10, colour, colour),
      ...positions.slice(1, -2).map((position) => drawCircle(position, 5, colour, "#fff")),
      drawCircle(positions.at(-1), 3, "#50565c", "#50565c"),
    ];
  }

  function drawRound(round) {
    shownRound = round;
    foreground.replaceChildren();
    if (round === null) return;
    const frame = Math.min(Math.floor(round / figure.rounds_per_frame), frameCount - 1);
    foreground.append(...arms.flatMap((arm, index) => drawArm(arm, index, frame)));
    foreground.append(drawCircle(tracks.at(-1)[frame], 9, "#d55e00", "none"));
    const sampling = figure.rounds_per_frame > 1 ? ` (one in every ${figure.rounds_per_frame} rounds is stored)` : "";
    caption.textContent =
      `The ${arms.length > 1 ? "arms" : "arm"} after round ${frame * figure.rounds_per_frame}${sampling}. ` +
      `The ring is the target, and the thin curve is its path. A square of the grid is ${floor.spacing} m wide.`;
  }

  azimuthInput.addEventListener("input", updateView);
  updateView();
  return drawRound;
}
