// What the page's scripts share. Users' text enters the page only as text nodes and attributes.

import "./fields.js";

/** The surrogate, fit and output that are shown: {name, fit, output, unit, size of a field}. */
export const page = JSON.parse(document.querySelector("[data-page]")?.dataset.page ?? "{}");

// A browser keeps six connections to a host. Short waits leave some free for the sliders.
const WAIT_SECONDS = 1;
const RETRY_SECONDS = 1.5;
const ROOT = new URL("..", import.meta.url).pathname.slice(0, -1); // the service's path prefix

/** An address: under the service's root if the path starts with a slash, else under the surrogate. */
export function address(path, query = {}) {
  const whole = path.startsWith("/") ? path : `/v1/surrogates/${page.name}${path && "/"}${path}`;
  const url = new URL(ROOT + whole, location.origin); // fetch refuses the credentials of location.href
  for (const [key, given] of Object.entries(query)) {
    if (given == null || given === "") continue; // to send an empty value, put it in a list
    for (const value of [given].flat()) url.searchParams.append(key, value);
  }
  return url;
}

export const pause = () => new Promise((done) => setTimeout(done, 1000 * RETRY_SECONDS));

/** One request. A problem becomes an Error with the service's own message, and its `status`. */
export async function send(url, { method, json, body, key } = {}) {
  const request = {
    method: method ?? (json || body ? "POST" : "GET"),
    headers: { ...(json && { "Content-Type": "application/json" }), ...(key && { "Idempotency-Key": key }) },
    body: json ? JSON.stringify(json) : body,
  };
  let response;
  while (!(response = await fetch(url, request).catch(() => null))) {
    if (request.method !== "GET") throw new Error("The service did not answer. Try again.");
    document.getElementById("offline").hidden = false; // only reading is safe to repeat unasked
    await pause();
  }
  document.getElementById("offline").hidden = true;
  if (response.ok) return response;
  const { status } = response;
  const problem = await response.json().catch(() => ({}));
  throw Object.assign(new Error(problem.detail ?? `The service answered ${status}.`), { status });
}

/** The JSON that a route answers. With `slow`, or on any 202 that names a place, it polls. */
export async function api(path, { query, onProgress, slow, ...options } = {}) {
  let response = await send(address(path, slow ? { ...query, wait: 0 } : query), options);
  for (;;) {
    const answer = response.status === 204 ? null : await response.json();
    if (response.status !== 202 || !answer.location) return answer;
    onProgress?.(answer.progress, answer.stage);
    const next = new URL(answer.location, location.origin);
    next.searchParams.set("wait", WAIT_SECONDS);
    response = await send(next);
  }
}

const never = () => new Promise(() => {}); // so that an action stays busy until the next page is there

export function leave(path) {
  location.assign(address(path));
  return never();
}

/** Load this page again, where it is scrolled to. In `changes` to its query, null removes. */
export function reload(changes = {}) {
  const query = new URLSearchParams(location.search);
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) query.delete(key);
    else query.set(key, value);
  }
  history.replaceState(null, "", `${location.pathname}${query.size ? `?${query}` : ""}${location.hash}`);
  location.reload();
  return never();
}

/** A form upload of these files. */
export function upload(files) {
  const form = new FormData();
  for (const file of files) form.append("file", file);
  return form;
}

/** The query that a form's "How to read it" stands for. */
export function readingOptions(form) {
  const fields = [...form.querySelectorAll(".reading-options [name]")];
  const ranges = [...form.querySelectorAll(".reading-options [data-field]")].filter(({ value }) => value);
  return {
    ...Object.fromEntries(fields.map((field) => [field.name, field.value])),
    field: ranges.map(({ dataset, value }) => `${dataset.field}=${value}`),
  };
}

/** Open "How to read it" if an error is one that it can mend, and say whether it is. */
export function offerReadingOptions(form, error) {
  const canMend = /the option|as many names/.test(error.message);
  form.querySelector(".reading-options").open ||= canMend;
  return canMend;
}

export function element(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** A number as an engineer writes it: 0.025, 12500, 2.1e11. A dash if it is undefined. */
export function number(value, digits = 3) {
  if (value == null) return "–";
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  const plain = size === 0 || (size >= 1e-3 && size < 10 ** Math.max(6, digits));
  return (plain ? String(rounded) : rounded.toExponential()).replace("+", "");
}

/** The significant digits that `value` needs to show a change of `step`. */
export function digitsFor(value, step) {
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(step)) + 1;
  return Math.min(Math.max(digits || 1, 1), 12);
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** A table's row: a heading, and then numbers. */
export function numberRow(heading, ...values) {
  const cells = values.map((value) => element("td", { class: "number" }, value));
  return element("tr", {}, element("td", {}, heading), ...cells);
}

export function percent(share, decimals = 1) {
  return share == null ? "–" : `${(100 * share).toFixed(decimals)}%`;
}

/** Call back once, when a node first comes near the screen. */
export function whenVisible(node, callback) {
  const observer = new IntersectionObserver(
    (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      observer.disconnect();
      callback();
    },
    { rootMargin: "200px" },
  );
  observer.observe(node);
}

/** A handler that shows its failure in `alert`, and holds down the button that started it. */
export function guarded(alert, action) {
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    const button = event?.submitter ?? (event?.type === "click" ? event.currentTarget : {});
    alert.hidden = button.disabled = true;
    try {
      await action(event);
    } catch (error) {
      alert.textContent = error.message;
      alert.hidden = false;
      if (event) alert.scrollIntoView({ block: "nearest" }); // the user is waiting for this one
    } finally {
      button.disabled = false;
    }
  };
}

// After the first click of a double click, another row's button may have moved under the pointer.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

// A page that the browser kept for Back would show what was, with its buttons still held down.
addEventListener("pageshow", (event) => event.persisted && location.reload());

/** Keep what an upload left out. The surrogate's page shows it until it is dismissed. */
export function rememberUpload({ added, ignored_columns = [], notes = [] }, name) {
  const ignored = ignored_columns.length ? `Columns not used: ${ignored_columns.join(", ")}.` : "";
  sessionStorage.setItem(`upload ${name}`, [`Runs added: ${added}.`, ignored, ...notes].join(" "));
}
