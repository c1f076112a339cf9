// From a table to a surrogate that is being fitted, or from an archive to one that is.

import {
  api, counted, element, guarded, leave, offerReadingOptions, readingOptions, rememberUpload, upload,
} from "./common.js";
import { showGrouping, whenRegrouped } from "./grouping.js";
import { marked, showColumns } from "./marking.js";

const form = document.getElementById("upload");
const [chooser, name, marking] = ["table", "name", "marking"].map((id) => document.getElementById(id));
const alert = form.querySelector(".error");
const files = new Map(); // by name, so that a corrected file takes the place of its old self
let grouping = {}; // the reading options that make fields, once the user has changed them
const attempts = new Map(); // by path: those that the browser's storage had no room for
let turn = 0; // of the preview that is awaited

const tables = (more) => ({ query: { ...readingOptions(form), ...grouping, ...more }, body: upload(files.values()) });

function chip(file) {
  const remove = element("button", { type: "button", class: "quiet", "aria-label": `Remove ${file}` }, "×");
  remove.onclick = (event) => {
    files.delete(file);
    grouping = {};
    preview(event);
  };
  return element("li", { class: "badge" }, `${file} `, remove);
}

/** Show the table's columns. A `change` of grouping is kept only if the table can be read so. */
async function read(change) {
  const own = ++turn;
  if (!files.size) return;
  const found = await api("/v1/tables/preview", tables(change)).catch((error) => {
    if (own !== turn) return;
    offerReadingOptions(form, error);
    throw error;
  });
  if (own !== turn) return;
  Object.assign(grouping, change);
  showColumns(found);
  showGrouping(found, grouping);
  document.getElementById("summary").textContent = [`${counted(found.total, found.over ? "run" : "row")}.`, ...found.notes].join(" ");
  const stem = [...files.keys()][0].replace(/\.[^.]*$/, "").replace(/[^\w.-]+/g, "-");
  name.defaultValue = stem.replace(/^[._-]+/, "").slice(0, 64); // shown unless the user typed another
  marking.hidden = false;
}

const preview = guarded(alert, () => {
  marking.hidden = true;
  document.getElementById("chosen").replaceChildren(...[...files.keys()].map(chip));
  return read();
});
whenRegrouped((change) => guarded(alert, () => read(change())));

chooser.onchange = guarded(alert, async (event) => {
  const chosen = [...chooser.files];
  chooser.value = ""; // or choosing the same file again would go unnoticed
  // Copies, since a browser refuses to send a file that has been saved again meanwhile.
  for (const file of chosen) files.set(file.name, new File([await file.arrayBuffer()], file.name));
  await preview(event);
});
if (chooser.files.length) chooser.onchange(); // chosen before this script had loaded
form.querySelector(".reading-options").onchange = preview;

// Only the name's field submits on Enter. Elsewhere the user is still marking.
form.onkeydown = (event) => {
  if (event.key !== "Enter" || !event.target.matches("input:not(#name, [type=file])")) return;
  event.preventDefault();
  event.target.blur();
};

/** Delete what an attempt that failed has left under this path, even if it lost its connection. */
async function clearUp(path) {
  const attempt = attempts.get(path) ?? JSON.parse(localStorage.getItem(`unfinished ${path}`));
  if (!attempt) return;
  // Its key gets an answer only if the surrogate is that attempt's own.
  const own = await api("/v1/surrogates", attempt).catch((error) => {
    if (![409, 413, 422].includes(error.status)) throw error;
  });
  const isUntouched = own && !own.latest_fit && [0, attempt.rows].includes(own.evaluations.train);
  if (isUntouched && !own.evaluations.test) await api(path, { method: "DELETE" });
  attempts.delete(path);
  localStorage.removeItem(`unfinished ${path}`);
}

form.onsubmit = guarded(alert, async () => {
  const { rows, query, ...variables } = marked();
  const json = { name: name.value, ...variables };
  const path = `/v1/surrogates/${json.name}`;
  await clearUp(path);
  const attempt = { json, key: crypto.getRandomValues(new Uint32Array(4)).join("-"), rows };
  try {
    localStorage.setItem(`unfinished ${path}`, JSON.stringify(attempt));
  } catch {
    attempts.set(path, attempt); // the coordinates of a large field pass the quota
  }
  try {
    await api("/v1/surrogates", attempt);
    const added = await api(`${path}/evaluations`, tables(query));
    await api(`${path}/fits`, { json: {} });
    rememberUpload(added, json.name);
  } catch (error) {
    offerReadingOptions(form, error);
    await clearUp(path).catch(() => {}); // if this fails too, the next attempt does it
    throw error;
  }
  localStorage.removeItem(`unfinished ${path}`);
  await leave(`/surrogates/${json.name}`);
});

const archive = document.getElementById("import");
archive.onsubmit = guarded(archive.querySelector(".error"), async () => {
  const query = { name: document.getElementById("import-name").value };
  const made = await api("/v1/archives", { query, body: upload(archive.querySelector("[type=file]").files) });
  await leave(`/surrogates/${made.name}`);
});
