// Sliders that move the nominal point, with the prediction there and along the active input.

import { api, digitsFor, guarded, number, page } from "./common.js";
import { follow } from "./figures.js";
import { drawSlice } from "./slice.js";

const STEPS = 1000; // of a slider
const SLICE_POINTS = 41;
const REST_SECONDS = 0.6; // that the point must stay, before the figures follow it

const form = document.getElementById("sliders");
const chart = document.getElementById("slice");
const sliders = [...form.querySelectorAll(".slider")].map(sliderOf);
let active = sliders[0];
let slice = {}; // the prediction along the active input, and the points that it is for
let isBusy = false;
let isStale = false;
let resting; // the timer of REST_SECONDS

/** A range, with the means to go between its values and their shares of its length. */
function axisOf(lower, upper, log) {
  const [warp, unwarp] = log ? [Math.log, Math.exp] : [Number, Number];
  const width = warp(upper) - warp(lower);
  return {
    ...{ lower, upper, log },
    shareOf: (value) => (warp(value) - warp(lower)) / width,
    valueAt: (share) => unwarp(warp(lower) + share * width),
  };
}

function sliderOf(node) {
  const [lower, upper, start] = ["lower", "upper", "value"].map((key) => Number(node.dataset[key]));
  const [tick, field, range] = node.querySelectorAll("input");
  const log = "log" in node.dataset;
  if (!log) field.dataset.step = 10 ** Math.round(Math.log10((upper - lower) / 100));
  return {
    ...{ node, tick, field, range, start },
    ...axisOf(lower, upper, log),
    name: node.dataset.name,
    column: Number(node.dataset.column),
    value: start,
  };
}

/** The value at a place on the slider, with no more digits than one step changes. */
function roundedAt(slider, share) {
  const exact = slider.valueAt(share);
  const step = slider.valueAt(share + 1 / STEPS) - exact;
  const rounded = Number(exact.toPrecision(digitsFor(exact, step)));
  return Math.min(Math.max(rounded, slider.lower), slider.upper);
}

function pointWith(changed, value) {
  const point = [];
  for (const slider of sliders) point[slider.column] = slider === changed ? value : slider.value;
  return point;
}

const predict = (x) => api("predict", { query: { fit: page.fit }, json: { x } });

/** A prediction's mean and its interval, with the digits that its std warrants. */
function reading({ mean, std, lower, upper }) {
  const digits = Math.max(digitsFor(mean[0], std[0] / 10), 3);
  return [number(mean[0], digits), `${number(lower[0], digits)} to ${number(upper[0], digits)}`];
}

/** Show the answer for the point; with none, show that there is no value. */
function showPoint(answer) {
  const readingOf = (output) => (answer ? reading(answer.outputs[output]) : ["–", "–"]);
  const [mean, std, interval] = ["mean", "std", "interval"].map((id) => document.getElementById(id));
  [mean.textContent, interval.textContent] = readingOf(page.output);
  std.textContent = answer ? `± ${number(answer.outputs[page.output].std[0], 2)} std` : "";
  document.getElementById("extrapolated").hidden = !answer?.extrapolated[0];
  for (const { cells, dataset } of document.querySelectorAll("#all-outputs [data-output]")) {
    [cells[1].textContent, cells[2].textContent] = readingOf(dataset.output);
  }
}

async function update() {
  const [along, value] = [active, active.value];
  for (const slider of sliders) slider.node.classList.toggle("active", slider === along);
  const unset = sliders.find((slider) => !Number.isFinite(slider.value));
  if (unset) throw new Error(`Give ${unset.name} a value.`);

  // The chart spans the runs, and the point too if it lies beyond them.
  const [lower, upper] = [Math.min(along.lower, value), Math.max(along.upper, value)];
  const axis = { ...axisOf(lower, upper, along.log && lower > 0), name: along.name, runs: along };
  const shares = Array.from({ length: SLICE_POINTS }, (_, k) => k / (SLICE_POINTS - 1));
  const points = shares.map((share) => pointWith(along, axis.valueAt(share)));
  const here = await predict([pointWith()]);
  showPoint(here);
  if (slice.key !== String(points)) slice = { key: String(points), ...(await predict(points)).outputs[page.output] };
  drawSlice(chart, axis, slice, value, here.outputs[page.output].mean[0]);
}

/** One request at a time: a drag that outruns the service skips the places in between. */
const refresh = guarded(document.querySelector(".reading .error"), async () => {
  isStale = true;
  if (isBusy) return;
  isBusy = true;
  try {
    while (isStale) {
      isStale = false;
      await update().catch((error) => {
        if (isStale) return; // the point has moved on
        showPoint(null);
        chart.replaceChildren();
        throw error;
      });
    }
  } finally {
    isBusy = false;
  }
});

function reset() {
  for (const slider of sliders) {
    slider.value = slider.start;
    slider.range.value = STEPS * slider.shareOf(slider.start);
    const step = (slider.upper - slider.lower) / STEPS;
    slider.field.value = Number(slider.start.toPrecision(Math.max(digitsFor(slider.start, step), 4)));
    slider.tick.checked = false;
  }
  refresh();
}

function tellFigures() {
  const moved = sliders.filter((slider) => slider.value !== slider.start && Number.isFinite(slider.value));
  const nominal = moved.map((slider) => `${slider.name}:${slider.value}`);
  clearTimeout(resting);
  resting = setTimeout(() => follow("nominal", nominal), 1000 * REST_SECONDS);
}

for (const slider of sliders) {
  const moveTo = (value) => {
    slider.value = value;
    if (slider.lower < slider.upper) active = slider;
    refresh();
  };
  slider.range.oninput = () => {
    moveTo(roundedAt(slider, slider.range.value / STEPS));
    slider.field.value = slider.value;
  };
  slider.field.oninput = () => {
    moveTo(slider.field.valueAsNumber);
    slider.range.value = STEPS * (slider.shareOf(slider.value) || 0);
  };
  slider.range.onchange = slider.field.onchange = tellFigures;
  slider.tick.onchange = () => {
    follow("inputs", sliders.filter((each) => each.tick.checked).map((each) => each.name));
  };
}
addEventListener("resize", () => refresh());
form.onsubmit = (event) => event.preventDefault();
form.onreset = (event) => {
  event.preventDefault();
  reset();
  tellFigures();
  follow("inputs", []);
};
reset();
