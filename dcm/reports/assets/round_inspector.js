// The round inspector, appended to scroll_hints.js and stick_figure.js.
// Text from the run is inserted only as text nodes, never as HTML.
const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("inspector-data").textContent);
// Values of NodeStatus in run_history.py.
const [NOT_ADMITTED, RECORDED, MISSING] = [0, 1, 2];

// The inverse of encode_series in round_inspector.py.
async function decodeSeries(base64) {
  const compressed = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytePlanes = new Uint8Array(await new Response(stream).arrayBuffer());
  const valueCount = bytePlanes.length / 4;
  const readByte = (plane, index) => bytePlanes[plane * valueCount + index] << (8 * plane);
  return new Uint32Array(valueCount).map(
    (_, index) => readByte(0, index) | readByte(1, index) | readByte(2, index) | readByte(3, index),
  );
}

const series = {};
for (const [key, base64] of Object.entries(data.series)) series[key] = await decodeSeries(base64);
const getComponents = (name) => [0, 1, 2].map((component) => series[`${name} ${component}`] ?? []);
const [changeRounds, changeNodes, changeStatuses] = getComponents("status changes");
const [rejectionRounds, rejectingFounders, rejectedFounders] = getComponents("rejections");

function createElement(tagName, ...children) {
  const element = document.createElement(tagName);
  element.append(...children);
  return element;
}

function findEventRounds() {
  const rounds = new Set();
  const statuses = new Uint8Array(data.nodes.length);
  const isOrdinary = (status) => status === RECORDED || status === MISSING;
  changeRounds.forEach((round, index) => {
    const previousStatus = round ? statuses[changeNodes[index]] : RECORDED;
    if (!(isOrdinary(previousStatus) && isOrdinary(changeStatuses[index]))) rounds.add(round);
    statuses[changeNodes[index]] = changeStatuses[index];
  });
  for (const [, silencingRound] of data.nodes) if (silencingRound !== null) rounds.add(silencingRound);
  return [...rounds].sort((left, right) => left - right);
}
const eventRounds = findEventRounds();

// The inverse of _round_to_decimal in round_inspector.py. Parsing and printing preserve the digits.
function formatValue(significand, header) {
  const [sign, biasedExponent] = [header & 1 ? "-" : "", header >> 1];
  if (!biasedExponent) return significand ? `${sign}∞` : "";
  const magnitude = Number(`${significand}e${biasedExponent - data.exponent_bias}`);
  return sign + (magnitude && (magnitude < 1e-4 || magnitude >= 1e7) ? magnitude.toExponential() : magnitude);
}

function getValueRows(round) {
  // A diffusion run has no rows unless the audit passed its last certified round.
  const rows = data.columns
    .filter((column) => round < series[`headers ${column}`].length)
    .map((column) => [column, formatValue(series[`significands ${column}`][round], series[`headers ${column}`][round])]);
  if (round >= data.certified_round_count) return [...rows, ["record", "none: computed but not certified"]];
  if (series.views) {
    const [, aggregators] = data.committees.findLast(([firstRound]) => firstRound <= round);
    // Each round's 64-bit mask occupies two 32-bit words.
    const hasSigned = (index) => (series["signer masks"][2 * round + (index >> 5)] >>> (index & 31)) & 1;
    const signers = aggregators.filter((_, index) => hasSigned(index));
    rows.push(["votes", `${signers.join(", ")}, in view ${series.views[round]}`]);
  }
  return rows;
}

function describeRejections(round) {
  const getFounderName = (index) => data.nodes[data.aggregator_count + index][0];
  const rejectersByFounder = new Map();
  for (let index = rejectionRounds.indexOf(round); rejectionRounds[index] === round; index++) {
    const rejecters = rejectersByFounder.get(rejectedFounders[index]) ?? [];
    rejecters.push(getFounderName(rejectingFounders[index]));
    rejectersByFounder.set(rejectedFounders[index], rejecters);
  }
  return [...rejectersByFounder]
    .sort(([left], [right]) => left - right)
    .map(([founder, rejecters]) => `${getFounderName(founder)} (by ${rejecters.join(", ")})`);
}

// Returns [title, node names, optional colour] for each non-empty list.
function getNodeLists(round) {
  if (round >= data.certified_round_count) return [];
  const statuses = new Uint8Array(data.nodes.length);
  for (let index = 0; changeRounds[index] <= round; index++) statuses[changeNodes[index]] = changeStatuses[index];
  const selectNames = (predicate) => data.nodes.filter(predicate).map(([name]) => name);
  const statusLists = data.status_styles
    .map(([colour, label], status) => [label, selectNames((_, index) => statuses[index] === status), colour])
    .filter((_, status) => status !== NOT_ADMITTED);
  return [
    ["rejected", describeRejections(round)],
    ["silenced by this record", selectNames(([, silencingRound]) => silencingRound === round)],
    ...statusLists.reverse(),
  ].filter(([, names]) => names.length);
}

function renderNodeList([title, names, colour]) {
  const heading = createElement("h3", `${title} (${names.length})`);
  if (colour) {
    const swatch = Object.assign(createElement("span"), { className: "swatch" });
    swatch.style.background = colour;
    heading.prepend(swatch);
  }
  const list = Object.assign(createElement("p", names.join(", ")), { className: "scrollable" });
  const section = createElement("div", heading, list);
  attachScrollHint(list);
  return section;
}

function renderRow(cells) {
  return createElement("tr", ...cells.map((cell) => createElement("td", cell)));
}

// Makes a figure clickable, and returns a function that moves its cursor to a round, or hides it for null.
function attachCursor(container) {
  const [left, right, firstRound, lastRound] = container.dataset.roundAxis.split(" ").map(Number);
  const cursor = Object.assign(createElement("span"), { className: "cursor", hidden: true });
  container.append(cursor);
  container.addEventListener("click", (event) => {
    const bounds = container.getBoundingClientRect();
    const axisFraction = ((event.clientX - bounds.left) / bounds.width - left) / (right - left);
    selectRound(firstRound + axisFraction * (lastRound - firstRound));
    getElement("inspector").scrollIntoView({ block: "nearest", behavior: "smooth" });
  });
  return (round) => {
    const axisFraction = (round - firstRound) / (lastRound - firstRound);
    cursor.hidden = round === null || round > lastRound;
    cursor.style.left = `${100 * (left + axisFraction * (right - left))}%`;
  };
}
const cursorSetters = [...document.querySelectorAll("[data-round-axis]")].map(attachCursor);
if (data.stick_figure) {
  cursorSetters.push(attachStickFigure(getElement("stick-figure"), data.stick_figure, series.points));
}

const [roundInput, slider] = [getElement("round"), getElement("slider")];
const clampRound = (round) => Math.min(Math.max(Math.round(round) || 0, 0), data.round_count - 1);

// Shows a round, or an error if there is no such round. It leaves the text of roundInput alone.
function showRound(requestedRound) {
  const round = clampRound(requestedRound);
  const isValid = round === requestedRound;
  slider.value = round;
  const range = data.round_count > 1 ? `a round from 0 to ${data.round_count - 1}` : "round 0";
  const problem = Number.isNaN(requestedRound) ? "" : `Round ${requestedRound} is not available. `;
  getElement("round-error").textContent = isValid ? "" : `${problem}Enter ${range}.`;
  getElement("round-values").replaceChildren(...(isValid ? getValueRows(round) : []).map(renderRow));
  getElement("node-statuses").replaceChildren(...(isValid ? getNodeLists(round) : []).map(renderNodeList));
  getElement("command").textContent = `dcm show DIR --round ${round}${data.command_options}`;
  getElement("command-hint").hidden = !isValid || round >= data.certified_round_count;
  const targetByButton = {
    "previous-event": eventRounds.findLast((eventRound) => eventRound < round),
    "next-event": eventRounds.find((eventRound) => eventRound > round),
  };
  for (const [id, targetRound] of Object.entries(targetByButton)) {
    // The `disabled` attribute would remove the keyboard focus from the button.
    getElement(id).setAttribute("aria-disabled", targetRound === undefined);
    getElement(id).onclick = () => targetRound === undefined || selectRound(targetRound);
  }
  for (const setCursor of cursorSetters) setCursor(isValid ? round : null);
}

function selectRound(requestedRound) {
  const round = clampRound(requestedRound);
  roundInput.value = round;
  showRound(round);
}

// Advances the rounds in real time, but takes from 2 to 60 seconds for the whole run.
function attachPlayback(button, period) {
  const duration = Math.min(Math.max(period * data.round_count, 2), 60);
  let frameRequest = null;
  const pause = () => {
    cancelAnimationFrame(frameRequest);
    [frameRequest, button.textContent] = [null, "Play"];
    getElement("round-values").parentElement.ariaLive = "polite";
  };
  button.addEventListener("click", () => {
    if (frameRequest !== null) return pause();
    const [startRound, startTime] = [slider.valueAsNumber % Math.max(data.round_count - 1, 1), performance.now()];
    const showFrame = () => {
      selectRound(startRound + ((performance.now() - startTime) / 1000 / duration) * data.round_count);
      if (slider.valueAsNumber === data.round_count - 1) pause();
      else frameRequest = requestAnimationFrame(showFrame);
    };
    button.textContent = "Pause";
    getElement("round-values").parentElement.ariaLive = "off";
    showFrame();
  });
  for (const input of [roundInput, slider]) input.addEventListener("input", pause);
  for (const id of ["previous-event", "next-event"]) getElement(id).addEventListener("click", pause);
}
if (data.stick_figure) attachPlayback(getElement("play"), data.stick_figure.period);

roundInput.addEventListener("input", () => showRound(roundInput.valueAsNumber));
slider.addEventListener("input", () => selectRound(slider.valueAsNumber));
selectRound(roundInput.valueAsNumber || eventRounds[0]);
