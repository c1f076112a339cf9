// What the page's scripts share. Users' text enters the page only as text nodes and attributes.

/** The surrogate, fit and output that are shown: {name, fit, output, unit}. */
export const page = JSON.parse(document.querySelector("[data-page]")?.dataset.page ?? "{}");

// A browser keeps six connections to a host. Short waits leave some free for the sliders.
const WAIT_SECONDS = 1;

/** An address: absolute if the path starts with a slash, else under the surrogate. */
export function address(path, query = {}) {
  const whole = path.startsWith("/") ? path : `/v1/surrogates/${page.name}${path && "/"}${path}`;
  const url = new URL(whole, location.origin); // fetch refuses the credentials of location.href
  for (const [key, given] of Object.entries(query)) {
    for (const value of [given].flat()) {
      if (value != null && value !== "") url.searchParams.append(key, value);
    }
  }
  return url;
}

/** One request. A problem becomes an Error with the service's own message. */
export async function send(url, { method, json, body, signal } = {}) {
  const response = await fetch(url, {
    method: method ?? (json || body ? "POST" : "GET"),
    headers: json ? { "Content-Type": "application/json" } : {},
    body: json ? JSON.stringify(json) : body,
    signal,
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `The service answered ${response.status}.`);
}

/** The JSON that a route answers. With `slow`, or on any 202 that names a place, it polls. */
export async function api(path, { query, onProgress, slow, ...options } = {}) {
  let response = await send(address(path, slow ? { ...query, wait: 0 } : query), options);
  for (;;) {
    const answer = response.status === 204 ? null : await response.json();
    if (response.status !== 202 || !answer.location) return answer;
    onProgress?.(answer.progress, answer.stage);
    const next = address(answer.location);
    next.searchParams.set("wait", WAIT_SECONDS);
    response = await send(next);
  }
}

/** A form upload of the files in a file input. */
export function filesOf(input) {
  const form = new FormData();
  for (const file of input.files) form.append("file", file);
  return form;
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
  return (plain ? String(rounded) : rounded.toExponential()).replace("+", "").replaceAll("-", "−");
}

/** The significant digits that `value` needs to show a change of `step`. */
export function digitsFor(value, step) {
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(step)) + 1;
  return Math.min(Math.max(digits || 1, 1), 12);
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

/** A handler that shows its failure in `alert`, and holds a form's button down while it runs. */
export function guarded(alert, action) {
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    const button = event?.submitter ?? {};
    alert.hidden = button.disabled = true;
    try {
      await action(event);
    } catch (error) {
      alert.textContent = error.message;
      alert.hidden = false;
    } finally {
      button.disabled = false;
    }
  };
}

/** Keep what an upload left out, to be shown on the page that is loaded next. */
export function rememberUpload({ added, ignored_columns = [], notes = [] }, name) {
  const ignored = ignored_columns.length ? `Columns not used: ${ignored_columns.join(", ")}.` : "";
  sessionStorage.setItem(`upload ${name}`, [`Runs added: ${added}.`, ignored, ...notes].join(" "));
}
