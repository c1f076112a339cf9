// The dialog that edits an input or an output, or adds an output.

import { api, element, guarded, page, reload } from "./common.js";

const dialog = document.getElementById("variable");
const form = dialog.querySelector("form");
const { called, unit, family, input, output, size } = form.elements;
const weights = document.getElementById("weights");
const anotherValue = document.getElementById("another-value");
const FAMILIES = { categorical: ["", "discrete"], integer: ["", "uniform", "discrete"] }; // that a type allows
const alert = form.querySelector(".error");
let kind, variable; // what is being edited: the PATCH's field, and the variable as it is stored

const keyed = (fieldset) => [...fieldset.querySelectorAll("[data-key]")];

function write(fieldset, values) {
  for (const field of keyed(fieldset)) field.value = values?.[field.dataset.key] ?? "";
}

function read(fieldset) {
  const given = keyed(fieldset).filter((field) => field.value !== "" && !field.disabled);
  return Object.fromEntries(given.map((field) => [field.dataset.key, field.valueAsNumber]));
}

/** A row of a discrete distribution. A level is given as its text, and cannot be changed. */
function weightRow(value, weight) {
  const field = (label, given) => element("input", { type: "number", step: "any", "aria-label": label, value: given });
  const cells = variable.levels
    ? [value, field(`Weight of ${value}`, weight)]
    : [field("Value", value), field("Weight", weight)];
  return element("tr", {}, ...cells.map((cell) => element("td", { class: "prose" }, cell)));
}

function writeWeights({ levels, distribution }) {
  const { values, weights: given } = distribution ?? {};
  const weightOf = (value) => (!values ? 1 : values.includes(value) ? (given?.[values.indexOf(value)] ?? 1) : 0);
  weights.replaceChildren(...(levels ?? values ?? ["", ""]).map((value) => weightRow(value, weightOf(value))));
  anotherValue.hidden = Boolean(levels);
}

/** The rows that have a value, and a weight other than 0. */
function readWeights() {
  const rows = [...weights.rows]
    .map((row) => [...row.querySelectorAll("input")].map((field) => field.valueAsNumber))
    .map((numbers, k) => (variable.levels ? [variable.levels[k], ...numbers] : numbers))
    .filter(([value, weight]) => !Number.isNaN(value) && weight);
  if (!rows.length) throw new Error("Give at least one value a weight above 0.");
  return { values: rows.map(([value]) => value), weights: rows.map(([, weight]) => weight) };
}

function show(fieldset, isShown) {
  fieldset.hidden = fieldset.disabled = !isShown;
}

function showFamily() {
  for (const each of input.querySelectorAll("[data-family]")) show(each, each.dataset.family === family.value);
}

function ownFields() {
  if (kind !== "inputs") return { lower: null, upper: null, ...read(output) };
  const fieldset = input.querySelector("[data-family]:enabled");
  const parameters = fieldset && (family.value === "discrete" ? readWeights() : read(fieldset));
  return { distribution: parameters && { type: family.value, ...parameters } };
}

for (const button of document.querySelectorAll("[data-edit]")) {
  button.onclick = () => {
    [kind, variable] = [button.dataset.edit, JSON.parse(button.dataset.variable)];
    dialog.querySelector("h2").textContent = variable.name ?? "A new output";
    [called.value, unit.value] = [variable.name ?? "", variable.unit ?? ""];
    for (const option of family.options) {
      option.hidden = option.disabled = FAMILIES[variable.type]?.includes(option.value) === false;
    }
    family.options[0].text = variable.levels ? "all levels equally likely" : "uniform over its runs";
    size.disabled = size.parentElement.hidden = kind !== "add_outputs";
    writeWeights(variable);
    family.value = variable.distribution?.type ?? "";
    write(input, variable.distribution);
    write(output, variable);
    show(input, kind === "inputs");
    show(output, kind !== "inputs");
    showFamily();
    alert.hidden = true;
    dialog.showModal();
  };
}

family.onchange = showFamily;
anotherValue.onclick = () => weights.append(weightRow("", 1));
form.onreset = () => dialog.close();
form.onsubmit = guarded(alert, async () => {
  // A field cannot hold a line break, which a name from a workbook may have.
  const name = called.value === variable.name?.replace(/[\r\n]/g, "") ? variable.name : called.value.trim();
  const names = variable.name ? { name: variable.name, new_name: name } : { name };
  const json = { [kind]: [{ ...names, unit: unit.value.trim() || null, ...ownFields() }] };
  await api("", { method: "PATCH", json }).catch((error) => {
    // The dialog holds one variable, so its place in the request tells the user nothing.
    throw new Error(error.message.replace(/\w+\[0\](\.distribution\.\w+)?(\.|: )/g, ""));
  });
  await reload(variable.name && variable.name === page.output ? { output: name } : {});
});
