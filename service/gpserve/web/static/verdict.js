// The verdict with its evidence, and the forecast of how many runs an error takes.

import { api, digitsFor, element, guarded, number, page, percent } from "./common.js";

const TITLES = {
  good: "Good",
  over_confident: "Over-confident",
  too_few_runs: "Too few runs",
  limited_design: "Limited design",
  no_skill: "No skill",
};
const SOURCES = { test: "Test runs", leave_one_out: "Leave-one-out" };
const query = { fit: page.fit, output: page.output };
const card = document.querySelector(".verdict");
const title = document.getElementById("verdict-title");

function row(heading, ...values) {
  const cells = values.map((value) => element("td", { class: "number" }, value));
  return element("tr", {}, element("td", {}, heading), ...cells);
}

function scoreRow(label, { count, relative_l2, nrmse, r2, coverage_2sigma, coverage_interval }) {
  const { lower, upper } = coverage_interval ?? {};
  const span = coverage_interval ? ` (${percent(lower, 0)} to ${percent(upper, 0)})` : "";
  const skill = r2 > 0.9999 ? "> 0.9999" : number(r2, 4);
  const errors = [number(relative_l2), number(nrmse)];
  return row(label, count.toLocaleString("en"), ...errors, skill, percent(coverage_2sigma) + span);
}

function worstRow({ id, label, y, mean, std, standardised_residual }) {
  const digits = Math.max(digitsFor(y, Math.abs(y - mean) / 10), 4);
  const values = [number(y, digits), number(mean, digits), number(std, 2)];
  return row(`${id} ${label ?? ""}`, ...values, number(standardised_residual));
}

guarded(card.querySelector(".error"), async () => {
  const onProgress = (progress) => (title.textContent = `Validating… ${percent(progress, 0)}`);
  const found = (await api("validation", { query, slow: true, onProgress })).outputs[page.output];
  card.dataset.code = found.verdict.code;
  title.textContent = TITLES[found.verdict.code];
  document.getElementById("verdict-message").textContent = found.verdict.message;
  const sources = Object.keys(SOURCES).filter((source) => found[source]);
  const worst = found[found.based_on].worst_rows;
  document.getElementById("score-rows").append(...sources.map((s) => scoreRow(SOURCES[s], found[s])));
  document.getElementById("worst-rows").append(...worst.map(worstRow));
  document.getElementById("worst").hidden = !worst.length;
  document.getElementById("scores").hidden = false;
})();

const forecast = document.getElementById("forecast");
forecast.onsubmit = guarded(forecast.querySelector(".error"), async () => {
  const answer = forecast.querySelector("output");
  const curves = await api("learning-curve", {
    query: { ...query, target: forecast.elements.target.value },
    slow: true,
    onProgress: (progress) => (answer.textContent = `Refitting… ${percent(progress, 0)}`),
  });
  answer.textContent = curves.outputs[page.output].message;
});
