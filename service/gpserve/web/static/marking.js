// The table in which each column of an upload gets its role and its unit.

import { counted, element } from "./common.js";

const ROLES = ["input", "output", "ignore"];

const choices = new Map(); // by name: the {role, unit} that the user set, kept when the table is read again
let columns = []; // of the preview, each with its `row`
let rows = 0;

const roleOf = (column) => column.row.querySelector(":checked")?.value;
const choose = ({ name }, choice) => choices.set(name, { ...choices.get(name), ...choice });

/** What stops the upload while the column has the role that it has. */
function obstacle(column) {
  const role = roleOf(column);
  if (!column.numeric || role === "ignore") return null;
  if (!role) return `Choose a role for ${column.name}. ${column.reason}`;
  return column.problem ?? (role === "input" ? column.problem_as_input : null);
}

function remark(column) {
  const gaps = column.numeric && column.missing ? `No value in ${counted(column.missing, "row")}.` : "";
  const place = column.row.querySelector("p");
  place.textContent = obstacle(column) ?? `${column.reason} ${gaps}`;
  place.className = obstacle(column) ? "obstacle" : "muted";
}

function radio(column, index, role) {
  const input = element("input", { type: "radio", name: `role ${index}`, value: role });
  input.checked = role === (choices.get(column.name)?.role ?? column.role);
  input.onclick = (event) => {
    for (const each of event.shiftKey ? columns.slice(index).filter(({ numeric }) => numeric) : [column]) {
      each.row.querySelector(`[value=${role}]`).checked = true;
      choose(each, { role });
      remark(each);
    }
  };
  return element("label", {}, input, role[0].toUpperCase() + role.slice(1));
}

function rowOf(column, index, values) {
  const unit = element("input", { maxlength: 64, placeholder: "unit", "aria-label": `Unit of ${column.name}` });
  unit.value = choices.get(column.name)?.unit ?? column.unit ?? "";
  unit.oninput = () => choose(column, { unit: unit.value });
  const group = { class: "roles", role: "radiogroup", "aria-label": column.name };
  const roles = element("span", group, ...ROLES.map((role) => radio(column, index, role)));
  return element(
    "tr",
    {},
    element("td", { class: "prose" }, element("strong", {}, column.name), element("p")),
    element("td", { class: "muted" }, values.map(brief).join(" · ")),
    element("td", {}, column.numeric ? unit : ""),
    element("td", {}, column.numeric ? roles : ""),
  );
}

function brief(text) {
  return text.replace(/([.,]\d{5})\d+/, "$1…").slice(0, 24);
}

export function showColumns(preview) {
  rows = preview.total;
  columns = preview.columns.map((column, index) => {
    const values = preview.rows.slice(0, 3).map((row) => row[index]);
    return Object.assign(column, { row: rowOf(column, index, values) });
  });
  columns.forEach(remark);
  document.getElementById("columns").replaceChildren(...columns.map(({ row }) => row));
}

/** The {inputs, outputs} as they are marked, and the number of `rows`. Throws what is in the way. */
export function marked() {
  const first = columns.map(obstacle).find(Boolean);
  if (first) throw new Error(first);
  const [inputs, outputs] = ["input", "output"].map((role) =>
    columns
      .filter((column) => roleOf(column) === role)
      .map(({ name, row }) => ({ name, unit: row.querySelector("input").value.trim() || null })),
  );
  if (!inputs.length || !outputs.length) throw new Error("Mark at least one column as an input, and one as an output.");
  return { inputs, outputs, rows };
}
