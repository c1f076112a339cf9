// The dialog that edits an input or an output, or adds an output; and the inputs' correlations.

import { api, guarded, page, reload } from "./common.js";
import { correlationEditor, distributionEditor, readNumbers, show, withoutPlaces, writeNumbers } from "./declaring.js";

const dialog = document.getElementById("variable");
const form = dialog.querySelector("form");
const { called, unit, input, output, size } = form.elements;
const distribution = distributionEditor(form);
const alert = form.querySelector(".error");
let kind, variable; // what is being edited: the PATCH's field, and the variable as it is stored

for (const button of document.querySelectorAll("[data-edit]")) {
  button.onclick = () => {
    [kind, variable] = [button.dataset.edit, JSON.parse(button.dataset.variable)];
    dialog.querySelector("h2").textContent = variable.name ?? "A new output";
    [called.value, unit.value] = [variable.name ?? "", variable.unit ?? ""];
    distribution.write(variable);
    writeNumbers(output, variable);
    show(size, kind === "add_outputs");
    show(input, kind === "inputs");
    show(output, kind !== "inputs");
    alert.hidden = true;
    dialog.showModal();
  };
}

form.onreset = () => dialog.close();
form.onsubmit = guarded(alert, async () => {
  // A field cannot hold a line break, which a name from a workbook may have.
  const name = called.value === variable.name?.replace(/[\r\n]/g, "") ? variable.name : called.value.trim();
  const names = variable.name ? { name: variable.name, new_name: name } : { name };
  const own = kind === "inputs" ? { distribution: distribution.read() } : { lower: null, upper: null, ...readNumbers(output) };
  const json = { [kind]: [{ ...names, unit: unit.value.trim() || null, ...own }] };
  await api("", { method: "PATCH", json }).catch(withoutPlaces);
  await reload(variable.name && variable.name === page.output ? { output: name } : {});
});

const pairs = document.getElementById("correlations");
if (pairs) {
  const read = correlationEditor(pairs);
  pairs.onsubmit = guarded(pairs.querySelector(".error"), async () => {
    await api("", { method: "PATCH", json: { correlations: read() } }).catch(withoutPlaces);
    await reload();
  });
}
