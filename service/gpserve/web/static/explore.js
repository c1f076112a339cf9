// Sliders that move the nominal point, with the prediction there, and along the active input or the field.

import { drawChart } from "./chart.js";
import { api, digitsFor, guarded, number, page } from "./common.js";
import { drawField } from "./field_view.js";
import { follow } from "./figures.js";
import { sliderOf } from "./sliders.js";

const REST_SECONDS = 0.6; // that the point must stay, before the figures follow it

const form = document.getElementById("sliders");
const chart = document.getElementById("slice");
const sliders = [...form.querySelectorAll(".slider")].map((node) => sliderOf(node, { onMove, onRest: tellFigures }));
const listed = [...document.querySelectorAll("#all-outputs [data-output]")];
let active = sliders[0];
let slice = {}; // the prediction along the active input, and the points that it is for
let isBusy = false;
let isStale = false;
let resting; // the timer of REST_SECONDS

function pointWith(changed, value) {
  const point = [];
  for (const slider of sliders) point[slider.column] = slider.cell(slider === changed ? value : slider.value);
  return point;
}

/** Of the output that is shown, and these others. One that is not asked for may be a large field. */
function predict(x, others = []) {
  return api("predict", { query: { fit: page.fit }, json: { x, outputs: [...new Set([page.output, ...others])] } });
}

/** From {mean, std, lower, upper} of lists, those at one index. */
const pick = (lists, index) => Object.fromEntries(Object.entries(lists).map(([key, list]) => [key, list[index]]));

/** A prediction's mean and its interval, with the digits that its std warrants. */
function reading(predicted) {
  if (!predicted) return ["–", "–"];
  const { mean, std, lower, upper } = predicted;
  const digits = Math.max(digitsFor(mean, std / 10), 3);
  return [number(mean, digits), `${number(lower, digits)} to ${number(upper, digits)}`];
}

/** Show the answer for the point, and the value that stands for the output; with none, that there is none. */
function showPoint(answer, shown) {
  const [mean, std, interval] = ["mean", "std", "interval"].map((id) => document.getElementById(id));
  [mean.textContent, interval.textContent] = reading(shown);
  std.textContent = shown ? `± ${number(shown.std, 2)} std` : "";
  document.getElementById("extrapolated").hidden = !answer?.extrapolated[0];
  for (const { cells, dataset } of listed) {
    [cells[1].textContent, cells[2].textContent] = reading(answer && pick(answer.outputs[dataset.output], 0));
  }
}

async function update() {
  const [along, value] = [active, active.value];
  for (const slider of sliders) slider.node.classList.toggle("active", slider === along);
  const unset = sliders.find((slider) => !Number.isFinite(slider.value));
  if (unset) throw new Error(`Give ${unset.name} ${unset.lacks}.`);

  const { axis, at } = along.slice();
  const points = at.map((each) => pointWith(along, each));
  const answer = await predict([pointWith()], listed.map((row) => row.dataset.output));
  const here = pick(answer.outputs[page.output], 0);
  if (page.size) {
    const peak = here.mean.reduce((best, mean, k) => (mean > here.mean[best] ? k : best), 0);
    showPoint(answer, pick(here, peak));
    return drawField(here, peak);
  }
  showPoint(answer, here);
  const key = JSON.stringify(points);
  if (slice.key !== key) slice = { key, at, ...(await predict(points)).outputs[page.output] };
  drawChart(chart, { ...axis, name: along.name }, slice, { mark: [value, here.mean] });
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
        for (const drawing of [chart, document.getElementById("maps")]) drawing.replaceChildren();
        throw error;
      });
    }
  } finally {
    isBusy = false;
  }
});

function onMove(slider) {
  if (slider.varies) active = slider;
  refresh();
}

function reset() {
  for (const slider of sliders) {
    slider.value = slider.start;
    slider.show();
    slider.tick.checked = false;
  }
  refresh();
}

function tellFigures() {
  const moved = sliders.filter((slider) => slider.value !== slider.start && Number.isFinite(slider.value));
  const nominal = moved.map((slider) => `${slider.name}:${slider.cell(slider.value)}`);
  clearTimeout(resting);
  resting = setTimeout(() => follow("nominal", nominal), 1000 * REST_SECONDS);
}

for (const { tick } of sliders) {
  tick.onchange = () => follow("inputs", sliders.filter((each) => each.tick.checked).map((each) => each.name));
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
