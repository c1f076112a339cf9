// The table in which each column of an upload gets its role and its unit, and an input its type.

import { counted, element } from "./common.js";
import { fieldOption } from "./grouping.js";

const LEVELS_SHOWN = 8;

// By name: the {role, unit, type, period, order} that the user set, kept when the table is read again.
const choices = new Map();
let columns = []; // of the preview, each with its `row`
let rows = 0;

const roleOf = (column) => column.row.querySelector("[type=radio]:checked")?.value;
const chosen = ({ name }) => choices.get(name) ?? {};
const choose = (column, choice) => choices.set(column.name, { ...chosen(column), ...choice });

function rolesFor({ name, role, numeric, levels, field }) {
  if (field) return ["output", "ignore"];
  if (role === "gradient") return [role, "output", "ignore"];
  const special = levels && /^fidelity$/i.test(name) ? ["fidelity"] : [];
  const usual = numeric ? ["input", "output"] : levels ? ["input"] : [];
  return usual.length ? [...special, ...usual, "ignore"] : [];
}

function typesFor({ numeric, whole, levels }) {
  const possible = { continuous: numeric, integer: whole, periodic: numeric, categorical: levels };
  return Object.keys(possible).filter((type) => possible[type]);
}

function typeOf(column) {
  const offered = typesFor(column);
  return [chosen(column).type, column.type].find((type) => offered.includes(type)) ?? offered[0];
}

/** A column's levels, in the order that the user gave them if they are still the same ones. */
function fidelitiesOf(column) {
  const { order = [] } = chosen(column);
  return order.length === column.levels.length && order.every((each) => column.levels.includes(each)) ? order : column.levels;
}

/** What stops the upload while the column has the role that it has. */
function obstacle(column) {
  const role = roleOf(column);
  if (!rolesFor(column).length || ["ignore", "fidelity"].includes(role)) return null;
  if (!role) return `Choose a role for ${column.name}. ${column.reason}`;
  if (role !== "input") return column.problem;
  return (typeOf(column) === "categorical" ? null : column.problem) ?? column.problem_as_input;
}

function typeControls(column) {
  const [type, label] = [typeOf(column), (what) => ({ "aria-label": `${what} of ${column.name}` })];
  const menu = element("select", label("Type"), ...typesFor(column).map((each) => new Option(each, each, false, each === type)));
  menu.onchange = () => {
    choose(column, { type: menu.value });
    explain(column);
    column.row.querySelector("select").focus();
  };
  if (type === "categorical") {
    const more = column.levels.length > LEVELS_SHOWN ? `, … (${column.levels.length} levels)` : "";
    return [menu, element("span", { class: "muted" }, column.levels.slice(0, LEVELS_SHOWN).join(", ") + more)];
  }
  if (type !== "periodic") return [menu];
  const attributes = { type: "number", step: "any", min: 0, required: "", placeholder: "period", ...label("Period") };
  const period = element("input", { ...attributes, value: chosen(column).period ?? "" });
  period.oninput = () => choose(column, { period: period.valueAsNumber });
  return [menu, period];
}

function fidelityControls(column) {
  const order = fidelitiesOf(column);
  const chips = order.map((level, k) => {
    const earlier = element("button", { type: "button", class: "quiet", "aria-label": `${level} is cheaper` }, "←");
    earlier.onclick = () => {
      choose(column, { order: order.toSpliced(k - 1, 2, level, order[k - 1]) });
      explain(column);
    };
    return element("span", { class: "badge" }, ...(k ? [earlier, " "] : []), level);
  });
  return [element("span", { class: "muted" }, "Cheapest first:"), ...chips];
}

function fieldControls({ name, field }) {
  const axes = field.coordinates ? ` over ${Object.keys(field.coordinates).join(", ")}` : "";
  const split = element("button", { type: "button", class: "quiet", "data-split": name }, "Split into its columns");
  return [element("span", { class: "badge" }, `${counted(field.size, "value")}${axes}`), field.columns ? split : ""];
}

/** Show the remark and the controls that go with the column's role. */
function explain(column) {
  const gaps = column.numeric && column.missing ? `No value in ${counted(column.missing, "row")}.` : "";
  const place = column.row.querySelector("p");
  place.textContent = obstacle(column) ?? `${column.reason} ${gaps}`;
  place.className = obstacle(column) ? "obstacle" : "muted";
  const controls = column.field ? fieldControls : { input: typeControls, fidelity: fidelityControls }[roleOf(column)];
  column.row.querySelector(".kind").replaceChildren(...(controls?.(column) ?? []));
}

function radio(column, index, role) {
  const input = element("input", { type: "radio", name: `role ${index}`, value: role });
  input.checked = role === (chosen(column).role ?? column.role);
  input.onclick = (event) => {
    for (const each of event.shiftKey ? columns.slice(index) : [column]) {
      if (!rolesFor(each).includes(role)) continue;
      each.row.querySelector(`[type=radio][value=${role}]`).checked = true;
      choose(each, { role });
      explain(each);
    }
  };
  return element("label", {}, input, role[0].toUpperCase() + role.slice(1));
}

function rowOf(column, index, values) {
  const unit = element("input", { maxlength: 64, placeholder: "unit", "aria-label": `Unit of ${column.name}` });
  unit.value = chosen(column).unit ?? column.unit ?? "";
  unit.oninput = () => choose(column, { unit: unit.value });
  const group = { class: "roles", role: "radiogroup", "aria-label": column.name };
  const roles = rolesFor(column).map((role) => radio(column, index, role));
  return element(
    "tr",
    {},
    element("td", { class: "prose" }, element("strong", {}, column.name), element("p"), element("div", { class: "kind" })),
    element("td", { class: "muted" }, values.slice(0, column.field ? 1 : 3).map(brief).join(" · ")),
    element("td", {}, column.numeric ? unit : ""),
    element("td", {}, roles.length ? element("span", group, ...roles) : ""),
  );
}

function brief(text) {
  return text.replace(/([.,]\d{5})\d+/g, "$1…").slice(0, 24);
}

export function showColumns(preview) {
  rows = preview.total;
  columns = preview.columns.map((column, index) => {
    const values = preview.rows.map((row) => row[index]);
    return Object.assign(column, { row: rowOf(column, index, values) });
  });
  columns.forEach(explain);
  document.getElementById("columns").replaceChildren(...columns.map(({ row }) => row));
}

function variableOf(column) {
  return { name: column.name, unit: (chosen(column).unit ?? column.unit)?.trim() || null };
}

function inputOf(column) {
  const [type, { levels }] = [typeOf(column), column];
  const own = { integer: { type }, categorical: { type, levels }, periodic: { period: chosen(column).period } };
  return { ...variableOf(column), ...own[type] };
}

function outputOf(column) {
  const { size, coordinates } = column.field ?? {};
  return { ...variableOf(column), ...(coordinates ? { coordinates } : { size }) };
}

/** The definition as it is marked, with the number of `rows` and the upload's `query`. Throws what is in the way. */
export function marked() {
  const first = columns.map(obstacle).find(Boolean);
  if (first) throw new Error(first);
  const [inputs, outputs, [fidelity], gradients] = ["input", "output", "fidelity", "gradient"].map((role) =>
    columns.filter((column) => roleOf(column) === role),
  );
  if (!inputs.length || !outputs.length) throw new Error("Mark at least one column as an input, and one as an output.");
  // The service reads all columns of gradients or none.
  const left = gradients.length && columns.find((each) => each.role === "gradient" && roleOf(each) === "ignore");
  if (left) throw new Error(`Use all the gradients or none. To leave out only ${left.name}, take it out of the table.`);
  const field = outputs.filter((each) => each.field?.columns).map(({ name, field }) => fieldOption(name, field.columns));
  return {
    inputs: inputs.map(inputOf),
    outputs: outputs.map(outputOf),
    fidelities: fidelity && fidelitiesOf(fidelity),
    rows,
    query: { field, gradients: gradients.length > 0 },
  };
}
