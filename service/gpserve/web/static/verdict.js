// The verdict with its evidence, and the forecast of how many runs an error takes.

import { api, digitsFor, element, guarded, number, numberRow, page, percent, whenVisible } from "./common.js";
import { TITLES } from "./verdicts.js";

const SOURCES = { test: "Test runs", leave_one_out: "Leave-one-out" };
const query = { fit: page.fit, output: page.output };
const card = document.querySelector(".verdict");
const title = document.getElementById("verdict-title");

function scoreRow(label, { count, relative_l2, nrmse, r2, coverage_2sigma, coverage_interval }) {
  const { lower, upper } = coverage_interval ?? {};
  const span = coverage_interval ? ` (${percent(lower, 0)} to ${percent(upper, 0)})` : "";
  const skill = r2 > 0.9999 ? "> 0.9999" : number(r2, 4);
  const errors = [number(relative_l2), number(nrmse)];
  return numberRow(label, count.toLocaleString("en"), ...errors, skill, percent(coverage_2sigma) + span);
}

function worstRow({ id, label, point, y, mean, std, standardised_residual }) {
  const digits = Math.max(digitsFor(y, Math.abs(y - mean) / 10), 4);
  const values = [number(y, digits), number(mean, digits), number(std, 2)];
  const withRow = new URLSearchParams(location.search);
  withRow.set("row", id);
  const link = element("a", { href: `?${withRow}#data` }, `${id} ${label ?? ""}`);
  return numberRow(link, ...(page.size ? [String(point)] : []), ...values, number(standardised_residual));
}

guarded(card.querySelector(".error"), async () => {
  const onProgress = (progress) => (title.textContent = `Validating… ${percent(progress, 0)}`);
  const found = (await api("validation", { query: { ...query, pointwise: false }, slow: true, onProgress })).outputs[page.output];
  card.dataset.code = found.verdict.code;
  title.textContent = TITLES[found.verdict.code];
  // The verdict quotes some of the warnings, which stand right below it.
  const warnings = [...card.querySelectorAll(".warning")].map((warning) => warning.textContent);
  const message = warnings.reduce((text, warning) => text.replace(warning, ""), found.verdict.message);
  document.getElementById("verdict-message").textContent = message;
  const sources = Object.keys(SOURCES).filter((source) => found[source]);
  // From both splits, whichever the verdict rests on: a wrong run can be in either.
  const miss = (row) => Math.abs(row.standardised_residual);
  const worst = [...found.leave_one_out.worst_rows, ...(found.test?.worst_rows ?? [])]
    .sort((a, b) => miss(b) - miss(a))
    .slice(0, 5);
  document.getElementById("score-rows").append(...sources.map((s) => scoreRow(SOURCES[s], found[s])));
  document.getElementById("worst-rows").append(...worst.map(worstRow));
  document.getElementById("worst").hidden = !worst.length;
  document.getElementById("scores").hidden = false;
})();

const forecast = document.getElementById("forecast");
const alert = forecast.querySelector(".error");

/** Say how many runs `target` takes; with none, how many would halve the error. */
async function estimate(place, target) {
  let curves;
  try {
    curves = await api("learning-curve", {
      query: { ...query, target },
      slow: true,
      onProgress: (progress) => (place.textContent = `Refitting… ${percent(progress, 0)}`),
    });
  } finally {
    place.textContent = curves?.outputs[page.output].message ?? "";
  }
}

whenVisible(forecast, guarded(alert, () => estimate(document.getElementById("halving"))));
forecast.onsubmit = guarded(alert, () => estimate(forecast.querySelector("output"), forecast.elements.target.value));
