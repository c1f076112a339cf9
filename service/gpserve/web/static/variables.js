// The dialog that edits an input or an output, or adds an output.

import { api, guarded, page, reload } from "./common.js";

const dialog = document.getElementById("variable");
const form = dialog.querySelector("form");
const { called, unit, family, input, output } = form.elements;
const alert = form.querySelector(".error");
let kind, variable; // what is being edited: the PATCH's field, and the variable as it is stored

const keyed = (fieldset) => [...fieldset.querySelectorAll("[data-key]")];

function write(fieldset, values) {
  for (const field of keyed(fieldset)) field.value = values?.[field.dataset.key] ?? "";
}

function read(fieldset) {
  const given = keyed(fieldset).filter((field) => field.value !== "");
  return Object.fromEntries(given.map((field) => [field.dataset.key, field.valueAsNumber]));
}

function show(fieldset, isShown) {
  fieldset.hidden = fieldset.disabled = !isShown;
}

function showFamily() {
  for (const each of input.querySelectorAll("[data-family]")) show(each, each.dataset.family === family.value);
}

function ownFields() {
  if (kind !== "inputs") return { lower: null, upper: null, ...read(output) };
  const parameters = input.querySelector("[data-family]:enabled");
  return { distribution: parameters && { type: family.value, ...read(parameters) } };
}

for (const button of document.querySelectorAll("[data-edit]")) {
  button.onclick = () => {
    [kind, variable] = [button.dataset.edit, JSON.parse(button.dataset.variable)];
    dialog.querySelector("h2").textContent = variable.name ?? "A new output";
    [called.value, unit.value] = [variable.name ?? "", variable.unit ?? ""];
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
