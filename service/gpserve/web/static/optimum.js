// The best design, and the runs that would improve it.

import { api, element, guarded, number, page } from "./common.js";
import { redraw } from "./figures.js";
import { cell, rounded, showCaveats, written } from "./uq.js";

const RUNS = 4;
const section = document.getElementById("optimum");
const [form, designs] = [section.querySelector("form"), section.querySelector(".designs")];

function readGoal() {
  const goal = { objectives: [], constraints: [], uncertain: new FormData(form).getAll("uncertain") };
  for (const row of form.querySelectorAll("[data-output]")) {
    const { output } = row.dataset;
    const given = [...row.querySelectorAll("input")].filter(({ value }) => value);
    const bounds = Object.fromEntries(given.map(({ name, valueAsNumber }) => [name, valueAsNumber]));
    const aim = row.querySelector("select").value;
    if (aim) goal.objectives.push({ output, goal: aim });
    if (given.length) goal.constraints.push({ output, ...bounds });
  }
  if (!goal.objectives.length) throw new Error("Choose an output to minimise or to maximise.");
  return goal;
}

function table({ objectives, constraints, uncertain }, found) {
  const extrapolates = found.extrapolated.includes(true);
  const headings = [
    ...found.inputs,
    ...objectives.flatMap(({ output }) => [uncertain.length ? `Mean ${output}` : output, "95% interval"]),
    ...(constraints.length ? ["P(feasible)"] : []),
    ...(extrapolates ? ["Extrapolated"] : []),
  ];
  const row = (x, k) => [
    ...x.map(written),
    ...found.objectives[k].flatMap(rounded),
    ...(constraints.length ? [number(found.feasible[k], 6)] : []),
    ...(extrapolates ? [found.extrapolated[k] ? "yes" : "no"] : []),
  ];
  const rows = found.x.map(row);
  if (found.look_at) rows.push(found.look_at.map((value, j) => `${j ? "" : "look_at: "}${written(value)}`));
  return element(
    "table",
    {},
    element("thead", {}, element("tr", {}, ...headings.map((text) => element("th", { class: "number" }, text)))),
    element("tbody", {}, ...rows.map((texts) => element("tr", {}, ...texts.map((text) => cell(text))))),
  );
}

async function find(goal) {
  const figure = section.lastElementChild;
  designs.hidden = figure.hidden = true; // so that a refusal leaves no answer to another question
  showCaveats(section);
  const found = await api("optimum", { json: goal, query: { fit: page.fit }, slow: true });
  designs.replaceChildren(table(goal, found));
  showCaveats(section, found);
  redraw("optimum", { answer: found.id });
  designs.hidden = figure.hidden = false;
}

async function suggest(goal) {
  await api("suggestions", { json: { count: RUNS, ...goal }, query: { fit: page.fit }, slow: true });
  document.getElementById("suggestions").dispatchEvent(new Event("reserved"));
}

form.addEventListener(
  "submit",
  guarded(section.querySelector(".error"), (event) => (event.submitter?.value ? suggest : find)(readGoal())),
);
