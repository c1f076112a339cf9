// The verdict of every output, as chips: on each tile of the list, and at the top of a surrogate.

import { api, whenVisible } from "./common.js";

export const TITLES = {
  good: "Good",
  over_confident: "Over-confident",
  too_few_runs: "Too few runs",
  limited_design: "Limited design",
  no_skill: "No skill",
};

let turn = Promise.resolve(); // one request at a time, which leaves the others to the figures

async function fill(chip, { verdicts: name, fit }) {
  const { output } = chip.dataset;
  try {
    const found = await api(`/v1/surrogates/${name}/validation`, { query: { fit, output, pointwise: false }, slow: true });
    const { code, message } = found.outputs[output].verdict;
    chip.dataset.code = code;
    chip.querySelector("b").textContent = TITLES[code];
    chip.title = `${message} ${chip.title}`;
  } catch (error) {
    chip.querySelector("b").textContent = "Not validated";
    chip.title = error.message;
  }
}

for (const group of document.querySelectorAll("[data-verdicts]")) {
  whenVisible(group, () => {
    for (const chip of group.querySelectorAll(".chip:not([data-code])")) {
      turn = turn.then(() => fill(chip, group.dataset));
    }
  });
}
