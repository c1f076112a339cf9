// The small live chart beside the sliders.

import { digitsFor, number, shape } from "./common.js";

const MARGIN = { left: 66, right: 16, top: 8, bottom: 44 };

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

/** Plot {mean, lower, upper} along an axis, shade what lies beyond the runs, and mark a point. */
export function drawSlice(svg, axis, { mean, lower, upper }, at, value) {
  const { width, height } = svg.getBoundingClientRect(); // drawn to size, so its text never shrinks
  const box = { ...MARGIN, right: width - MARGIN.right, bottom: height - MARGIN.bottom };
  const [least, most] = [Math.min(...lower), Math.max(...upper)];
  const isLevel = most - least <= 1e-11 * Math.abs(most);
  const margin = isLevel ? 0.01 * Math.abs(most) || 1 : 0.06 * (most - least);
  const [bottom, top] = [least - margin, most + margin];
  const x = (part) => box.left + part * (box.right - box.left);
  const y = (level) => box.bottom - ((level - bottom) / (top - bottom)) * (box.bottom - box.top);
  const line = (values) => values.map((each, k) => `${x(k / (values.length - 1))},${y(each)}`);
  const text = (left, down, anchor, content) =>
    shape("text", { x: left, y: down, "text-anchor": anchor }, content);
  const across = axis.log ? decades(axis.lower, axis.upper) : ticks(axis.lower, axis.upper, width < 420 ? 4 : 7);
  const beyond = [[0, axis.shareOf(axis.runs.lower)], [axis.shareOf(axis.runs.upper), 1]]
    .filter(([from, to]) => to > from)
    .map(([from, to]) =>
      shape("rect", { class: "beyond", x: x(from), y: box.top, width: x(to) - x(from), height: box.bottom - box.top }),
    );

  svg.replaceChildren(
    ...beyond,
    ...ticks(bottom, top).flatMap(([tick, label]) => [
      shape("line", { class: "grid", x1: box.left, x2: box.right, y1: y(tick), y2: y(tick) }),
      text(box.left - 8, y(tick) + 4, "end", label),
    ]),
    ...across.map(([tick, label]) => text(x(axis.shareOf(tick)), box.bottom + 16, "middle", label)),
    text(x(0.5), box.bottom + 36, "middle", axis.name.slice(0, 60)),
    shape("polygon", { class: "band", points: [...line(lower), ...line(upper).reverse()].join(" ") }),
    shape("polyline", { class: "mean", points: line(mean).join(" ") }),
    shape("circle", { cx: x(axis.shareOf(at) || 0), cy: y(value), r: 6 }),
  );
}
