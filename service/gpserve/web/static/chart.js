// The small live chart beside the sliders: its axes, and a prediction along one of them.

import { digitsFor, number, shape } from "./common.js";

const MARGIN = { left: 66, right: 16, top: 8, bottom: 44 };
const LETTER_WIDTH = 6.5; // pixels

/** A range, with the means to go between its values and their shares of its length. */
export function axisOf(lower, upper, log) {
  const [warp, unwarp] = log ? [Math.log, Math.exp] : [Number, Number];
  const width = warp(upper) - warp(lower);
  return {
    ...{ lower, upper, log },
    shareOf: (value) => (warp(value) - warp(lower)) / width,
    valueAt: (share) => unwarp(warp(lower) + share * width),
  };
}

/** The least of `lower` and the greatest of `upper`. The lists may be too long to spread. */
export function extent(lower, upper = lower) {
  return [lower.reduce((a, b) => Math.min(a, b)), upper.reduce((a, b) => Math.max(a, b))];
}

/** A few round values between two others, with their labels. */
function ticks(lowest, highest, most = 7) {
  const rough = (highest - lowest) / most;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((multiple) => multiple * unit >= rough);
  const first = Math.ceil(lowest / step);
  const values = Array.from({ length: 8 }, (_, k) => (first + k) * step);
  return values.filter((v) => v <= highest).map((v) => [v, number(v, digitsFor(v, step))]);
}

function decades(lowest, highest) {
  const [first, last] = [Math.ceil(Math.log10(lowest)), Math.floor(Math.log10(highest))];
  const stride = Math.ceil((last - first + 1) / 6);
  const powers = Array.from({ length: 6 }, (_, k) => first + k * stride).filter((p) => p <= last);
  return powers.map((power) => [10 ** power, number(10 ** power)]);
}

function ticksOf({ levels, whole, log, lower, upper }, pixels) {
  if (levels) {
    const letters = Math.floor(pixels / levels.length / LETTER_WIDTH) - 1;
    const cut = (name) => (name.length > letters ? `${name.slice(0, letters - 1)}…` : name);
    const isCrowded = letters < 5 && levels.some((name) => name.length > letters);
    return isCrowded ? [] : levels.map((name, k) => [k, cut(name)]);
  }
  const found = log ? decades(lower, upper) : ticks(lower, upper, pixels < 340 ? 4 : 7);
  return found.filter(([value]) => !whole || Number.isInteger(value));
}

/**
 * Plot {at, mean, lower, upper} along an axis: a line in its band, or on `axis.stepped` points with bars.
 * What lies beyond `axis.runs` is shaded. `mark` is a point [at, value], and `heights` the range to show.
 */
export function drawChart(svg, axis, { at, mean, lower, upper }, { mark, heights = extent(lower, upper) }) {
  const { width, height } = svg.getBoundingClientRect(); // drawn to size, so its text never shrinks
  const box = { ...MARGIN, right: width - MARGIN.right, bottom: height - MARGIN.bottom };
  const [least, most] = heights;
  const isLevel = most - least <= 1e-11 * Math.abs(most);
  const margin = isLevel ? 0.01 * Math.abs(most) || 1 : 0.06 * (most - least);
  const [bottom, top] = [least - margin, most + margin];
  const x = (value) => box.left + (axis.shareOf(value) || 0) * (box.right - box.left);
  const y = (level) => box.bottom - ((level - bottom) / (top - bottom)) * (box.bottom - box.top);
  const line = (values) => values.map((each, k) => `${x(at[k])},${y(each)}`);
  const text = (left, down, anchor, content) =>
    shape("text", { x: left, y: down, "text-anchor": anchor }, content);
  const title = axis.levels ? `${axis.name}: ${axis.levels[mark[0]]}` : axis.name; // crowded levels have no ticks
  const runs = axis.runs ?? axis;
  const beyond = [[axis.lower, runs.lower], [runs.upper, axis.upper]]
    .filter(([from, to]) => to > from)
    .map(([from, to]) =>
      shape("rect", { class: "beyond", x: x(from), y: box.top, width: x(to) - x(from), height: box.bottom - box.top }),
    );
  const prediction = axis.stepped
    ? at.flatMap((value, k) => [
        shape("line", { class: "bar", x1: x(value), x2: x(value), y1: y(lower[k]), y2: y(upper[k]) }),
        shape("circle", { class: "step", cx: x(value), cy: y(mean[k]), r: 3.5 }),
      ])
    : [
        shape("polygon", { class: "band", points: [...line(lower), ...line(upper).reverse()].join(" ") }),
        shape("polyline", { class: "mean", points: line(mean).join(" ") }),
      ];

  svg.replaceChildren(
    ...beyond,
    ...ticks(bottom, top).flatMap(([tick, label]) => [
      shape("line", { class: "grid", x1: box.left, x2: box.right, y1: y(tick), y2: y(tick) }),
      text(box.left - 8, y(tick) + 4, "end", label),
    ]),
    ...ticksOf(axis, box.right - box.left).map(([tick, label]) => text(x(tick), box.bottom + 16, "middle", label)),
    text((box.left + box.right) / 2, box.bottom + 36, "middle", title.slice(0, 60)),
    ...prediction,
    shape("circle", { class: "mark", cx: x(mark[0]), cy: y(mark[1]), r: 6 }),
  );
}
