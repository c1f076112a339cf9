// Editors of an input's distribution and of the inputs' correlations, for templates/declaring.html.

import { element } from "./common.js";

const OF_LEVELS = ["", "discrete", "constant"]; // the families that a categorical input can have

const keyed = (fieldset) => [...fieldset.querySelectorAll("[data-key]")];
const options = (texts) => texts.map((text) => new Option(text, text));

export function writeNumbers(fieldset, values) {
  for (const field of keyed(fieldset)) {
    const value = values?.[field.dataset.key];
    field.value = typeof value === "number" ? value : "";
  }
}

export function readNumbers(fieldset) {
  const given = keyed(fieldset).filter((field) => field.value !== "" && !field.disabled);
  return Object.fromEntries(given.map((field) => [field.dataset.key, field.valueAsNumber]));
}

export function show(node, isShown) {
  node.disabled = (node.closest("label") ?? node).hidden = !isShown;
}

/** An editor shows no places in a request, so they would tell its user nothing. */
export function withoutPlaces(error) {
  throw new Error(error.message.replace(/(\w+\[\d+\](\.distribution\.\w+)?|overrides\.inputs\..*?\.[a-z_]+)(\.|: )/g, ""));
}

/** `write` takes an input as it is stored, and `read` gives its distribution or null. */
export function distributionEditor(form) {
  const { input, family, level } = form.elements;
  const [weights, anotherValue] = [input.querySelector(".weights"), input.querySelector("button")];
  let levels;

  /** A row of a discrete distribution. A level is given as its text, and cannot be changed. */
  function weightRow(value, weight) {
    const field = (label, given) => element("input", { type: "number", step: "any", "aria-label": label, value: given });
    const cells = levels ? [value, field(`Weight of ${value}`, weight)] : [field("Value", value), field("Weight", weight)];
    return element("tr", {}, ...cells.map((cell) => element("td", { class: "prose" }, cell)));
  }

  function writeWeights({ values, weights: given }) {
    const weightOf = (value) => (!values ? 1 : values.includes(value) ? (given?.[values.indexOf(value)] ?? 1) : 0);
    weights.replaceChildren(...(levels ?? values ?? ["", ""]).map((value) => weightRow(value, weightOf(value))));
  }

  /** The rows that have a value, and a weight other than 0. */
  function readWeights() {
    const rows = [...weights.rows]
      .map((row) => [...row.querySelectorAll("input")].map((field) => field.valueAsNumber))
      .map((numbers, k) => (levels ? [levels[k], ...numbers] : numbers))
      .filter(([value, weight]) => !Number.isNaN(value) && weight);
    if (!rows.length) throw new Error("Give at least one value a weight above 0.");
    return { values: rows.map(([value]) => value), weights: rows.map(([, weight]) => weight) };
  }

  function showFamily() {
    for (const each of input.querySelectorAll("[data-family]")) show(each, each.dataset.family === family.value);
  }

  family.onchange = showFamily;
  anotherValue.onclick = () => weights.append(weightRow("", 1));
  return {
    write(variable) {
      const distribution = variable.distribution ?? {};
      levels = variable.levels;
      for (const option of family.options) show(option, !levels || OF_LEVELS.includes(option.value));
      family.options[0].text = levels ? "all levels equally likely" : "uniform over its runs";
      family.value = distribution.type ?? "";
      level.replaceChildren(...options(levels ?? []));
      level.value = distribution.value ?? levels?.[0];
      show(level, levels);
      show(input.querySelector("[data-key=value]"), !levels);
      show(anotherValue, !levels);
      writeWeights(distribution);
      writeNumbers(input, distribution);
      showFamily();
    },
    read() {
      const type = family.value;
      if (!type) return null;
      if (type === "discrete") return { type, ...readWeights() };
      return { type, ...(levels ? { value: level.value } : readNumbers(input.querySelector("[data-family]:enabled"))) };
    },
  };
}

/** Fills in the declared correlations, and gives a function that reads them as they are edited. */
export function correlationEditor(form) {
  const { correlations } = form.elements;
  const [names, another] = [JSON.parse(correlations.dataset.names), correlations.querySelector("button")];

  function addRow({ inputs, spearman }) {
    const [first, second] = inputs.map((value) => Object.assign(element("select", {}, ...options(names)), { value }));
    const rank = element("input", { type: "number", step: "any", min: -1, max: 1, required: "", value: spearman });
    const remove = element("button", { type: "button" }, "Remove");
    const labelled = Object.entries({ Of: first, With: second, Spearman: rank }).map((each) => element("label", {}, ...each));
    const row = element("div", { class: "controls" }, ...labelled, remove);
    remove.onclick = () => row.remove();
    another.before(row);
  }

  JSON.parse(correlations.dataset.pairs).forEach(addRow);
  another.onclick = () => addRow({ inputs: names.slice(0, 2), spearman: "" });
  return () =>
    [...correlations.querySelectorAll(".controls")].map((row) => ({
      inputs: [...row.querySelectorAll("select")].map(({ value }) => value),
      spearman: row.querySelector("input").valueAsNumber,
    }));
}
