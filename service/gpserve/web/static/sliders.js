// The control of each input: a slider with a number field, or a menu of levels.

import { axisOf } from "./chart.js";
import { digitsFor } from "./common.js";

const STEPS = 1000; // of a slider
const SLICE_POINTS = 41;
const MOST_STEPS = 25; // of an integer that are shown one by one, and not as a line

/**
 * {name, column, tick, value, varies}, with a level by its index, and:
 * `cell(value)` as the API takes it, `show()` to put `value` in the controls, `slice()` for the chart.
 */
export function sliderOf(node, { onMove, onRest }) {
  const [column, lower, upper, start] = ["column", "lower", "upper", "value"].map((key) => Number(node.dataset[key]));
  const tick = node.querySelector("[type=checkbox]");
  const slider = { node, tick, column, start, value: start, name: node.dataset.name, varies: lower < upper };
  const moveTo = (value) => {
    slider.value = value;
    onMove(slider);
  };
  for (const control of node.querySelectorAll("select, input:not([type=checkbox])")) control.onchange = onRest;
  const controls = node.dataset.type === "categorical" ? menu : scale;
  return Object.assign(slider, controls(slider, moveTo, axisOf(lower, upper, "log" in node.dataset)));
}

function menu(slider, moveTo) {
  const select = slider.node.querySelector("select");
  const levels = JSON.parse(select.dataset.levels); // an option's text would lose its blanks
  select.oninput = () => moveTo(select.selectedIndex);
  const axis = { ...axisOf(-0.5, levels.length - 0.5), levels, stepped: true };
  return {
    cell: (index) => levels[index],
    show: () => (select.selectedIndex = slider.value),
    slice: () => ({ axis, at: [...levels.keys()] }),
  };
}

function scale(slider, moveTo, runs) {
  const [field, range] = ["number", "range"].map((type) => slider.node.querySelector(`[type=${type}]`));
  const [whole, width] = [slider.node.dataset.type === "integer", runs.upper - runs.lower];
  const steps = (range.max = whole && !runs.log ? Math.min(width, STEPS) : STEPS);
  if (!runs.log) field.dataset.step = 10 ** Math.round(Math.log10(width / 100));

  /** The value at a place on the slider, with no more digits than one step changes. */
  function roundedAt(share) {
    const exact = runs.valueAt(share);
    const step = runs.valueAt(share + 1 / steps) - exact;
    const rounded = whole ? Math.round(exact) : Number(exact.toPrecision(digitsFor(exact, step)));
    return Math.min(Math.max(rounded, runs.lower), runs.upper);
  }

  /** The chart spans the runs, and the point too if it lies beyond them. */
  function slice() {
    const [lower, upper] = [Math.min(runs.lower, slider.value), Math.max(runs.upper, slider.value)];
    const axis = { ...axisOf(lower, upper, runs.log && lower > 0), whole };
    const even = Array.from({ length: SLICE_POINTS }, (_, k) => axis.valueAt(k / (SLICE_POINTS - 1)));
    const at = whole ? [...new Set(even.map(Math.round))] : even;
    if (!("periodic" in slider.node.dataset)) axis.runs = runs; // an angle has no outside
    return { axis: { ...axis, stepped: whole && at.length <= MOST_STEPS }, at };
  }

  const placeThumb = () => (range.value = steps * (runs.shareOf(slider.value) || 0));
  range.oninput = () => {
    moveTo(roundedAt(range.value / steps));
    field.value = slider.value;
  };
  field.oninput = () => {
    moveTo(whole && !Number.isInteger(field.valueAsNumber) ? NaN : field.valueAsNumber);
    placeThumb();
  };
  function show() {
    const digits = whole ? 16 : Math.max(digitsFor(slider.value, width / STEPS), 4);
    field.value = Number(slider.value.toPrecision(digits));
    placeThumb();
  }
  return { cell: Number, show, slice, lacks: whole ? "a whole number" : "a value" };
}
