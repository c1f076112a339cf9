// Load each figure when it comes into view, and again when what it follows has changed.

import { address, page, percent, send, whenVisible } from "./common.js";

const AT_ONCE = 2; // requests; see WAIT_SECONDS in common.js
const figures = new Map(); // by name: {node, query, turn}
const queue = [];
let running = 0;

/** Draw a figure afresh, with these changes to its query. */
export function redraw(name, changes = {}) {
  const figure = figures.get(name);
  if (!figure) return;
  Object.assign(figure.query, changes);
  const turn = ++figure.turn;
  figure.node.ariaBusy = "true";
  for (const link of figure.node.querySelectorAll("[data-format]")) {
    link.href = address(`figures/${name}.${link.dataset.format}`, { ...figure.query, wait: 300 });
  }
  whenVisible(figure.node, () => enqueue(() => load(name, figure, turn)));
}

/** Set "inputs" or "nominal" in every figure that follows it. */
export function follow(control, value) {
  for (const [name, { node, query }] of figures) {
    const isNew = String(query[control] ?? "") !== String(value);
    if (isNew && node.dataset.follows.split(" ").includes(control)) redraw(name, { [control]: value });
  }
}

async function enqueue(job) {
  queue.push(job);
  if (running === AT_ONCE) return;
  running++;
  while (queue.length) await queue.shift()();
  running--;
}

async function load(name, figure, turn) {
  if (turn !== figure.turn) return;
  const image = figure.node.querySelector("img");
  const note = figure.node.querySelector(".waiting");
  try {
    const response = await send(address(`figures/${name}.svg`, { ...figure.query, wait: 1 }));
    const answer = await (response.status === 202 ? response.json() : response.blob());
    if (turn !== figure.turn) return;
    if (response.status === 202) {
      const { stage, progress } = answer;
      note.textContent = stage ? `${stage}: ${percent(progress, 0)}` : "Drawing…";
      queue.push(() => load(name, figure, turn)); // at the back, so that it holds up no other
      return;
    }
    URL.revokeObjectURL(image.src);
    image.src = URL.createObjectURL(answer);
    await image.decode();
    [image.hidden, note.hidden] = [false, true];
  } catch (error) {
    if (turn !== figure.turn) return;
    note.textContent = error.message;
    [image.hidden, note.hidden] = [true, false];
  }
  figure.node.ariaBusy = "false";
}

for (const node of document.querySelectorAll("[data-figure]")) {
  figures.set(node.dataset.figure, { node, query: { fit: page.fit, output: page.output }, turn: 0 });
  redraw(node.dataset.figure);
}
