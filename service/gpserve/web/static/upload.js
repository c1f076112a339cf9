// From a table to a surrogate that is being fitted.

import { api, element, filesOf, guarded, rememberUpload } from "./common.js";

const ROLES = ["input", "output", "ignore"];

const form = document.getElementById("upload");
const [table, name, marking] = ["table", "name", "marking"].map((id) => document.getElementById(id));
const alert = form.querySelector(".error");
let columns = []; // of the preview: {name, row}

function reading() {
  const fields = [...document.querySelectorAll("#reading [name]")];
  return Object.fromEntries(fields.map((field) => [field.name, field.value]));
}

/** A guess to start from: the last column is an output, and so is any that has gaps. */
function guessRole(column, isLast) {
  if (!column.numeric || column.counter || column.problem) return "ignore";
  if (isLast || column.missing) return "output";
  return column.constant ? "ignore" : "input";
}

function remarkOn({ problem, numeric, counter, missing, constant }) {
  if (problem || !numeric) return problem ?? "Text";
  if (missing) return `No value in ${missing} of the rows`;
  return counter ? "Numbers the rows" : constant ? "Constant" : "";
}

function rowOf(column, index, values, guess) {
  const roles = ROLES.map((role) => {
    const radio = element("input", { type: "radio", name: `role ${index}`, value: role });
    radio.checked = role === guess;
    radio.onclick = (event) => {
      for (const { row } of event.shiftKey ? columns.slice(index) : []) {
        const below = row.querySelector(`[value=${role}]`);
        if (below) below.checked = true;
      }
    };
    return element("label", {}, radio, role[0].toUpperCase() + role.slice(1));
  });
  const unit = element("input", { maxlength: 64, "aria-label": `Unit of ${column.name}` });
  const group = { class: "roles", role: "radiogroup", "aria-label": column.name };
  const remark = element("p", { class: "muted" }, remarkOn(column));
  return element(
    "tr",
    {},
    element("td", { class: "prose" }, element("strong", {}, column.name), remark),
    element("td", { class: "muted" }, values.map(brief).join(" · ")),
    element("td", {}, column.numeric ? unit : ""),
    element("td", {}, column.numeric ? element("span", group, ...roles) : ""),
  );
}

function brief(text) {
  return text.replace(/([.,]\d{5})\d+/, "$1…").slice(0, 24);
}

const preview = guarded(alert, async () => {
  marking.hidden = true;
  if (!table.files.length) return;
  const files = [...table.files].map((file) => file.name);
  document.getElementById("chosen").textContent = files.join(", ");
  const found = await api("/v1/tables/preview", { query: reading(), body: filesOf(table) });
  const last = found.columns.findLast((column) => column.numeric);
  columns = found.columns.map((column, index) => {
    const values = found.rows.slice(0, 3).map((row) => row[index]);
    return { name: column.name, row: rowOf(column, index, values, guessRole(column, column === last)) };
  });
  document.getElementById("columns").replaceChildren(...columns.map(({ row }) => row));
  document.getElementById("summary").textContent = [`${found.total} rows.`, ...found.notes].join(" ");
  const stem = files[0].replace(/\.[^.]*$/, "").replace(/[^\w.-]+/g, "-");
  name.value = stem.replace(/^[._-]+/, "").slice(0, 64);
  marking.hidden = false;
});
table.onchange = document.getElementById("reading").onchange = preview;

function marked(role) {
  return columns
    .filter(({ row }) => row.querySelector(":checked")?.value === role)
    .map((column) => ({ name: column.name, unit: column.row.querySelector("input").value || null }));
}

form.onsubmit = guarded(alert, async () => {
  const definition = { name: name.value, inputs: marked("input"), outputs: marked("output") };
  if (!definition.inputs.length || !definition.outputs.length) {
    throw new Error("Mark at least one column as an input, and one as an output.");
  }
  const path = `/v1/surrogates/${definition.name}`;
  await api("/v1/surrogates", { json: definition });
  try {
    const added = await api(`${path}/evaluations`, { query: reading(), body: filesOf(table) });
    await api(`${path}/fits`, { json: {} });
    rememberUpload(added, definition.name);
  } catch (error) {
    await api(path, { method: "DELETE" }); // it holds only this table; free its name for another try
    throw error;
  }
  location.assign(`/surrogates/${definition.name}`);
});
