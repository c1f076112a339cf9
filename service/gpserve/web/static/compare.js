// The ticked fits side by side, on the same runs.

import { api, counted, element, guarded, number, numberRow, percent } from "./common.js";
import { TITLES } from "./verdicts.js";

const HEADINGS = ["Relative L2", "RMSE", "Within 2σ", "Verdict"];
const form = document.getElementById("compare");
const place = form.querySelector("div");

function table([output, { based_on, count, fits }]) {
  const runs = based_on === "test" ? counted(count, "test run") : `${counted(count, "run")}, each left out`;
  const headings = HEADINGS.map((heading) => element("th", { class: "number" }, heading));
  const rows = fits.map(({ fit, relative_l2, rmse, coverage_2sigma, verdict }) =>
    numberRow(`Fit ${fit}`, number(relative_l2), number(rmse), percent(coverage_2sigma), TITLES[verdict.code]),
  );
  const head = element("thead", {}, element("tr", {}, element("th"), ...headings));
  const warnings = fits.flatMap(({ fit, warnings }) =>
    warnings.map(({ message }) => element("p", { class: "warning" }, `Fit ${fit}: ${message}`)),
  );
  return [
    element("h3", {}, `${output}, on the same ${runs}`),
    element("div", { class: "scroll" }, element("table", {}, head, element("tbody", {}, ...rows))),
    ...warnings,
  ];
}

form.onsubmit = guarded(document.querySelector("#fits .error"), async () => {
  const fits = new FormData(form).getAll("fits").reverse();
  if (fits.length < 2 || fits.length > form.dataset.most) {
    throw new Error(`Tick from 2 to ${form.dataset.most} fits to compare.`);
  }
  let found = {};
  try {
    place.replaceChildren(element("p", { class: "muted" }, "Validating…"));
    found = (await api("fits/comparison", { query: { fits }, slow: true })).outputs;
  } finally {
    place.replaceChildren(...Object.entries(found).flatMap(table));
  }
});
