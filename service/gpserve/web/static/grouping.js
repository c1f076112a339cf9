// Which columns of an upload make up a field: a range of them, or those of a long table.

import { element } from "./common.js";

const panel = document.getElementById("grouping");
const [first, last, called, over] = panel.querySelectorAll("input");
let ranges = new Map(); // by the field's name, as in the preview that is shown

const quoted = (column) => `"${column.replaceAll('"', '""')}"`;

export const fieldOption = (name, range) => `${quoted(name)}=${range}`;

/** The reading option for these ranges. Given empty, it keeps the service from proposing any. */
const optionFor = (pairs) => ({ field: pairs.length ? pairs.map((pair) => fieldOption(...pair)) : [""] });
const allBut = (name) => [...ranges].filter(([other]) => other !== name);

export function showGrouping({ columns, over: coordinates = [] }, options) {
  ranges = new Map(columns.filter(({ field }) => field?.columns).map(({ name, field }) => [name, field.columns]));
  const plain = columns.filter(({ field }) => !field).map(({ name }) => element("option", { value: name }));
  panel.querySelector("datalist").replaceChildren(...plain);
  first.value = last.value = called.value = "";
  over.value = coordinates.join(",") || (options.over ?? "");
  panel.open ||= coordinates.length > 0;
}

/** `handler(change)` makes an event's handler, which reads the table with the options that `change()` gives. */
export function whenRegrouped(handler) {
  document.getElementById("group").onclick = handler(() => {
    const name = called.value.trim();
    if (!name || !first.value || !last.value) throw new Error("Give the field's first column, its last, and a name.");
    return optionFor([...allBut(name), [name, `${quoted(first.value)}..${quoted(last.value)}`]]);
  });
  over.onchange = handler(() => ({ over: [over.value.trim()] }));
  document.getElementById("columns").addEventListener("click", ({ target }) => {
    if ("split" in target.dataset) handler(() => optionFor(allBut(target.dataset.split)))();
  });
}
