// A field that follows the sliders: a curve in its band, or maps of its mean and its std.

import { axisOf, drawChart, extent } from "./chart.js";
import { api, digitsFor, element, number, page } from "./common.js";

// Evenly spaced stops of the figures' colour scales, viridis and YlOrBr.
const SCALES = {
  mean: [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]],
  std: [[255, 255, 229], [254, 227, 145], [254, 153, 41], [204, 76, 2], [102, 37, 6]],
};

const [chart, maps] = ["slice", "maps"].map((id) => document.getElementById(id));
const firstRanges = new Map();
let layout;

/** A range that takes in the first one too. If it followed the field, a change of size would not show. */
function steadied(name, range) {
  if (!firstRanges.has(name)) firstRanges.set(name, range);
  return extent([...firstRanges.get(name), ...range]);
}

function drawCurve({ axis, order, starts, at, log }, { mean, lower, upper }, peak) {
  // Each column of many values is drawn from the least of them to the greatest.
  const columns = starts.map((start, k) => order.slice(start, starts[k + 1]));
  const [means, lowers, uppers] = [mean, lower, upper].map((values) =>
    columns.flatMap((points) => extent(points.map((point) => values[point]))),
  );
  const shown = { at: at.flatMap((each) => [each, each]), mean: means, lower: lowers, upper: uppers };
  const mark = [at[columns.findIndex((points) => points.includes(peak))], mean[peak]];
  const heights = steadied("curve", extent(lowers, uppers));
  const kind = { name: axis, whole: at.every(Number.isInteger), stepped: at.length === 1 };
  drawChart(chart, { ...axisOf(at[0], at.at(-1), log), ...kind }, shown, { mark, heights });
}

/** A canvas of rows of shares from 0 to 1, the bottom row first. null is left clear. */
function painted(shares, stops, attributes) {
  const [width, height] = [shares[0].length, shares.length];
  const [canvas, image] = [element("canvas", { width, height, ...attributes }), new ImageData(width, height)];
  shares.toReversed().flat().forEach((share, pixel) => {
    if (share === null) return;
    const place = share * (stops.length - 1);
    const below = Math.min(Math.floor(place), stops.length - 2);
    for (let k = 0; k < 3; k++) {
      image.data[4 * pixel + k] = stops[below][k] + (place - below) * (stops[below + 1][k] - stops[below][k]);
    }
    image.data[4 * pixel + 3] = 255;
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function mapOf({ axes: [across, up], aspect, points }, name, values) {
  const [least, most] = steadied(name, extent(values));
  const shares = points.map((row) => row.map((point) => (point < 0 ? null : (values[point] - least) / (most - least) || 0)));
  const map = painted(shares, SCALES[name], { role: "img", "aria-label": `Map of the ${name}` });
  map.style.aspectRatio = 1 / aspect;
  const scale = painted([Array.from({ length: 64 }, (_, k) => k / 63)], SCALES[name]);
  const [from, to] = [least, most].map((end) => number(end, Math.max(digitsFor(end, (most - least) / 10 || end), 3)));
  const caption = element("p", { class: "muted" }, `The ${name}, with ${across} across and ${up} up`);
  return element("div", {}, caption, map, element("p", { class: "scale" }, from, scale, to));
}

/** Draw {mean, std, lower, upper}, each with a value for every point. A curve's `peak` is marked. */
export async function drawField(predicted, peak) {
  layout ??= await api(`/surrogates/${page.name}/layout`, { query: { output: page.output } });
  if (layout.line) return drawCurve(layout.line, predicted, peak);
  chart.setAttribute("hidden", "");
  maps.replaceChildren(...["mean", "std"].map((name) => mapOf(layout.raster, name, predicted[name])));
  maps.hidden = false;
}
