// Sliders that move the nominal point, with the prediction there and along the active input.

import { api, digitsFor, guarded, number, page } from "./common.js";
import { follow } from "./figures.js";
import { drawSlice } from "./slice.js";

const STEPS = 1000; // of a slider
const SLICE_POINTS = 41;

const form = document.getElementById("sliders");
const sliders = [...form.querySelectorAll(".slider")].map(sliderOf);
let active = sliders[0];
let slice = {}; // the prediction along the active input, and the points that it is for
let isBusy = false;
let isStale = false;

function sliderOf(node) {
  const [lower, upper, start] = ["lower", "upper", "value"].map((key) => Number(node.dataset[key]));
  const [warp, unwarp] = "log" in node.dataset ? [Math.log, Math.exp] : [Number, Number];
  const [tick, field, range] = node.querySelectorAll("input");
  const width = warp(upper) - warp(lower);
  return {
    ...{ node, tick, field, range, start, lower, upper },
    name: node.dataset.name,
    column: Number(node.dataset.column),
    value: start,
    shareOf: (value) => (warp(value) - warp(lower)) / width,
    valueAt: (share) => unwarp(warp(lower) + share * width),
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

async function predict(x) {
  const answer = await api("predict", { query: { fit: page.fit }, json: { x } });
  return { extrapolated: answer.extrapolated, ...answer.outputs[page.output] };
}

async function update() {
  const along = active;
  for (const slider of sliders) slider.node.classList.toggle("active", slider === along);
  const shares = Array.from({ length: SLICE_POINTS }, (_, k) => k / (SLICE_POINTS - 1));
  const points = shares.map((share) => pointWith(along, along.valueAt(share)));
  const share = along.shareOf(along.value);
  const here = await predict([pointWith()]);

  const [mean, std] = [here.mean[0], here.std[0]];
  const digits = Math.max(digitsFor(mean, std / 10), 3);
  const [lower, upper] = [here.lower, here.upper].map(([bound]) => number(bound, digits));
  document.getElementById("mean").textContent = number(mean, digits);
  document.getElementById("std").textContent = `± ${number(std, 2)} std`;
  document.getElementById("interval").textContent = `${lower} to ${upper}`;
  document.getElementById("extrapolated").hidden = !here.extrapolated[0];

  if (slice.key !== String(points)) slice = { key: String(points), ...(await predict(points)) };
  drawSlice(document.getElementById("slice"), along, slice, share, mean);
}

/** One request at a time: a drag that outruns the service skips the places in between. */
const refresh = guarded(document.querySelector(".reading .error"), async () => {
  isStale = true;
  if (isBusy) return;
  isBusy = true;
  try {
    while (isStale) {
      isStale = false;
      await update();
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
  const moved = sliders.filter((slider) => slider.value !== slider.start);
  follow("nominal", moved.map((slider) => `${slider.name}:${slider.value}`));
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
    if (!Number.isFinite(slider.field.valueAsNumber)) return;
    moveTo(slider.field.valueAsNumber);
    slider.range.value = STEPS * (slider.shareOf(slider.value) || 0);
  };
  slider.range.onchange = slider.field.onchange = tellFigures;
  slider.tick.onchange = () => {
    follow("inputs", sliders.filter((each) => each.tick.checked).map((each) => each.name));
  };
}
form.onsubmit = (event) => event.preventDefault();
form.onreset = (event) => {
  event.preventDefault();
  reset();
  tellFigures();
  follow("inputs", []);
};
reset();
