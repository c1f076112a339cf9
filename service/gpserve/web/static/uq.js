// Statistics, sensitivity, and what to run next.

import { api, digitsFor, element, guarded, number, page, whenVisible } from "./common.js";
import { redraw } from "./figures.js";

const POINTS_SHOWN = 20;
const GOALS = ["minimise", "maximise", "threshold"]; // the strategies that are for one output
const shown = { fit: page.fit, output: page.output, pointwise: false };

const cell = (...children) => element("td", { class: "number" }, ...children);

function showCaveats(section, ...answers) {
  const caveats = answers.flatMap(({ warnings }) => warnings);
  const place = section.querySelector(".caveats");
  place.replaceChildren(...caveats.map(({ message }) => element("p", { class: "warning" }, message)));
  place.hidden = !caveats.length;
}

/** An estimate, with the digits that its interval warrants. */
function metric(label, { value, lower, upper }, unit) {
  const digits = upper > lower ? Math.max(digitsFor(value, (upper - lower) / 3), 2) : 6;
  const interval = `${number(lower, digits)} to ${number(upper, digits)}`;
  return element(
    "div",
    {},
    element("dt", {}, unit ? `${label}, ${unit}` : label),
    element("dd", {}, number(value, digits), element("br"), element("small", { class: "muted" }, interval)),
  );
}

function statistics(section) {
  const [form, alert] = [section.querySelector("form"), section.querySelector(".error")];
  let turn = 0;
  async function load(threshold) {
    const own = ++turn;
    const answer = await api("statistics", { query: { ...shown, threshold }, slow: true });
    if (own !== turn) return;
    const whole = answer.outputs[page.output];
    const found = whole.overall?.maximum ?? whole;
    const metrics = [
      metric("Mean", found.mean, page.unit),
      metric("Standard deviation", found.std, page.unit),
      metric("5% quantile", found.quantiles["0.05"], page.unit),
      metric("95% quantile", found.quantiles["0.95"], page.unit),
    ];
    for (const side of found.probability_above ? ["above", "below"] : []) {
      metrics.push(metric(`Probability ${side} ${answer.threshold}`, found[`probability_${side}`]));
    }
    section.querySelector(".metrics").replaceChildren(...metrics);
    showCaveats(section, answer, whole);
  }
  whenVisible(section, guarded(alert, () => turn || load()));
  form.addEventListener(
    "submit",
    guarded(alert, () => {
      const threshold = form.elements.threshold.valueAsNumber;
      for (const figure of ["statistics", "field-statistics"]) redraw(figure, { threshold });
      return load(threshold);
    }),
  );
}

function sensitivity(section) {
  const cells = (index) => [
    cell(index?.value.toFixed(3) ?? "–"),
    cell(index ? `${index.lower.toFixed(3)} to ${index.upper.toFixed(3)}` : "–"),
  ];
  async function load() {
    const answer = await api("sensitivity", { query: shown, slow: true });
    const found = answer.outputs[page.output];
    const rows = Object.entries(found.total)
      .sort(([, a], [, b]) => (b?.value ?? 0) - (a?.value ?? 0))
      .map(([name, total]) =>
        element("tr", {}, element("td", {}, name), ...cells(found.first_order[name]), ...cells(total)),
      );
    section.querySelector("tbody").replaceChildren(...rows);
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

  const written = (value) => (typeof value === "string" ? value : number(value, Number.isSafeInteger(value) ? 16 : 6));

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
