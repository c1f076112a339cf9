// Statistics, sensitivity, and what to run next.

import { api, digitsFor, element, guarded, number, numberRow, page, whenVisible } from "./common.js";
import { redraw } from "./figures.js";
import { whatIf } from "./what_if.js";

const POINTS_SHOWN = 20;
const GOALS = ["minimise", "maximise", "threshold"]; // the strategies that are for one output
const shown = { fit: page.fit, output: page.output, pointwise: false };

export const written = (value) => (typeof value === "string" ? value : number(value, Number.isSafeInteger(value) ? 16 : 6));
export const cell = (...children) => element("td", { class: "number" }, ...children);

export function showCaveats(section, ...answers) {
  const caveats = answers.flatMap(({ warnings }) => warnings);
  const place = section.querySelector(".caveats");
  place.replaceChildren(...caveats.map(({ message }) => element("p", { class: "warning" }, message)));
  place.hidden = !caveats.length;
}

/** An estimate and its interval, with the digits that the interval warrants. */
export function rounded({ value, lower, upper }) {
  if (typeof value === "string") return [value, ""];
  const digits = upper > lower ? Math.max(digitsFor(value, (upper - lower) / 3), 2) : 6;
  return [number(value, digits), `${number(lower, digits)} to ${number(upper, digits)}`];
}

const share = (index) => (index ? [index.value.toFixed(3), `${index.lower.toFixed(3)} to ${index.upper.toFixed(3)}`] : ["–", "–"]);
const largestFirst = (shares) => Object.keys(shares).sort((a, b) => (shares[b]?.value ?? 0) - (shares[a]?.value ?? 0));

function metric(label, estimate, unit) {
  const [value, interval] = rounded(estimate);
  return element(
    "div",
    {},
    element("dt", {}, unit ? `${label}, ${unit}` : label),
    element("dd", {}, value, element("br"), element("small", { class: "muted" }, interval)),
  );
}

/** A row for each input. `columns` give, by heading, the value and the interval for a name. */
function byInput(names, columns) {
  const headings = Object.keys(columns).flatMap((each) => [each, "95% interval"]);
  const head = element("tr", {}, element("th", {}, "Input"), ...headings.map((each) => element("th", { class: "number" }, each)));
  const rows = names.map((name) => numberRow(name, ...Object.values(columns).flatMap((of) => of(name))));
  return element("div", { class: "scroll" }, element("table", {}, element("thead", {}, head), element("tbody", {}, ...rows)));
}

function designPoint({ x, lower, upper, importance, form_index, extrapolated }, k) {
  const [index, interval] = rounded(form_index);
  const title = `${k ? "Another design point" : "Design point"}: FORM index ${index} (${interval})`;
  const table = byInput(largestFirst(importance), {
    Value: (name) =>
      importance[name] ? rounded({ value: x[name], lower: lower[name], upper: upper[name] }) : [String(x[name]), "held"],
    Importance: (name) => share(importance[name]),
  });
  return element("details", k ? {} : { open: "" }, element("summary", {}, title, extrapolated ? ", outside the runs" : ""), table);
}

function statistics(section) {
  const [form, alert] = [section.querySelector("form"), section.querySelector(".error")];
  let [turn, asked] = [0, {}];
  async function load(changes) {
    const [own, { threshold, overrides }] = [++turn, { ...asked, ...changes }];
    const query = { threshold, overrides: JSON.stringify(overrides) };
    const answer = await api("statistics", { query: { ...shown, ...query }, slow: true });
    if (own !== turn) return;
    asked = { threshold, overrides };
    const whole = answer.outputs[page.output];
    const found = whole.overall?.maximum ?? whole;
    const metrics = [
      metric("Mean", found.mean, page.unit),
      metric("Standard deviation", found.std, page.unit),
      metric("5% quantile", found.quantiles["0.05"], page.unit),
      metric("95% quantile", found.quantiles["0.95"], page.unit),
    ];
    if (found.rare_side) {
      for (const side of ["above", "below"]) metrics.push(metric(`Probability ${side} ${threshold}`, found[`probability_${side}`]));
      metrics.push(metric("Generalised reliability index", found.reliability_index));
    }
    section.querySelector(".metrics").replaceChildren(...metrics);
    const points = found.design_point ? [found.design_point, ...found.other_design_points] : [];
    const place = section.querySelector(".design-points");
    place.replaceChildren(...points.map(designPoint), element("p", { class: "muted" }, found.design_point_note ?? ""));
    place.hidden = !found.rare_side;
    showCaveats(section, answer, whole);
    if (changes) for (const figure of ["statistics", "field-statistics"]) redraw(figure, query);
  }
  whenVisible(section, guarded(alert, () => turn || load()));
  form.addEventListener("submit", guarded(alert, () => load({ threshold: form.elements.threshold.valueAsNumber })));
  whatIf(section.querySelector(".what-if"), (overrides) => load({ overrides }));
}

function sensitivity(section) {
  async function load() {
    const answer = await api("sensitivity", { query: shown, slow: true });
    const found = answer.outputs[page.output];
    const of = (kind) => (name) => share(found[kind][name]);
    const columns = found.shapley ? { "Shapley effect": of("shapley") } : { "First order": of("first_order"), Total: of("total") };
    section.querySelector(`[data-measure=${found.measure}]`).hidden = false;
    section.querySelector("details").append(byInput(largestFirst(found.shapley ?? found.total), columns));
    showCaveats(section, answer, found);
  }
  whenVisible(section, guarded(section.querySelector(".error"), load));
}

function suggestions(section) {
  const [form, alert] = [section.querySelector("form"), section.querySelector(".error")];

  /** A handler that changes the pending points, and then shows them. */
  const changing = (action) =>
    guarded(alert, async () => {
      await action();
      redraw("suggestions");
      await load();
    });

  function row({ id, x, fidelity }) {
    const labels = [String(id), ...(fidelity ? [fidelity] : [])].map((label) => element("td", {}, label));
    const cells = [...labels, ...x.map((value) => cell(written(value)))];
    if (form) {
      const button = element("button", { class: "quiet" }, "Release");
      button.addEventListener("click", changing(() => api(`suggestions/${id}`, { method: "DELETE" })));
      cells.push(element("td", { class: "actions" }, button));
    }
    return element("tr", {}, ...cells);
  }

  async function load() {
    const { total, items } = await api("suggestions", { query: { limit: POINTS_SHOWN } });
    const part = total > items.length ? `, of which the first ${items.length} are shown` : "";
    section.querySelector(".card [role=status]").textContent = `Pending points: ${total || "none"}${part}.`;
    section.querySelector("tbody").replaceChildren(...items.map(row));
    for (const node of section.querySelectorAll("[data-if-pending]")) node.hidden = !total;
  }

  whenVisible(section, guarded(alert, load));
  if (!form) return;
  section.addEventListener("reserved", changing(() => section.scrollIntoView())); // by another section
  const { count, strategy, threshold, fidelity } = form.elements;
  const suitStrategy = () => {
    count.max = strategy.selectedOptions[0].dataset.most;
    threshold.disabled = threshold.parentElement.hidden = strategy.value !== "threshold";
  };
  strategy.addEventListener("change", suitStrategy);
  suitStrategy(); // a browser restores the choice on a reload
  form.addEventListener(
    "submit",
    changing(async () => {
      const json = { count: count.valueAsNumber, strategy: strategy.value, fidelity: fidelity?.value || undefined };
      if (GOALS.includes(strategy.value)) json.output = page.output;
      if (!threshold.disabled) json.threshold = threshold.valueAsNumber;
      showCaveats(section, await api("suggestions", { json, query: { fit: page.fit }, slow: true }));
    }),
  );
  section.querySelector("#release-all").addEventListener(
    "click",
    changing(async () => {
      if (confirm("Release every pending point, those of other people too?")) {
        await api("suggestions", { method: "DELETE" });
      }
    }),
  );
}

for (const [id, begin] of Object.entries({ statistics, sensitivity, suggestions })) {
  const section = document.getElementById(id);
  if (section) begin(section);
}
