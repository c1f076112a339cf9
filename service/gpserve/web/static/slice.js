// The small live chart beside the sliders.

import { digitsFor, number, shape } from "./common.js";

const BOX = { left: 66, right: 508, top: 8, bottom: 226 };

/** A few round values between two others, with their labels. */
function ticks(lowest, highest) {
  const rough = (highest - lowest) / 7;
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

/** Plot {mean, lower, upper} along a slider's range, and mark the point at `share` of it. */
export function drawSlice(svg, slider, { mean, lower, upper }, share, value) {
  const [least, most] = [Math.min(...lower), Math.max(...upper)];
  const isLevel = most - least <= 1e-11 * Math.abs(most);
  const margin = isLevel ? 0.01 * Math.abs(most) || 1 : 0.06 * (most - least);
  const [bottom, top] = [least - margin, most + margin];
  const x = (part) => BOX.left + part * (BOX.right - BOX.left);
  const y = (height) => BOX.bottom - ((height - bottom) / (top - bottom)) * (BOX.bottom - BOX.top);
  const line = (values) => values.map((each, k) => `${x(k / (values.length - 1))},${y(each)}`);
  const text = (left, down, anchor, content) =>
    shape("text", { x: left, y: down, "text-anchor": anchor }, content);
  const across = ("log" in slider.node.dataset ? decades : ticks)(slider.lower, slider.upper);

  svg.replaceChildren(
    ...ticks(bottom, top).flatMap(([tick, label]) => [
      shape("line", { class: "grid", x1: BOX.left, x2: BOX.right, y1: y(tick), y2: y(tick) }),
      text(BOX.left - 8, y(tick) + 4, "end", label),
    ]),
    ...across.map(([tick, label]) => text(x(slider.shareOf(tick)), BOX.bottom + 16, "middle", label)),
    text(x(0.5), BOX.bottom + 36, "middle", slider.name.slice(0, 60)),
    shape("polygon", { class: "band", points: [...line(lower), ...line(upper).reverse()].join(" ") }),
    shape("polyline", { class: "mean", points: line(mean).join(" ") }),
  );
  if (share >= 0 && share <= 1) svg.append(shape("circle", { cx: x(share), cy: y(value), r: 6 }));
}
