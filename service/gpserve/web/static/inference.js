// What measurements say of the inputs that are unknown, and the runs that would sharpen that.

import { api, counted, guarded, number, numberRow, offerReadingOptions, page, percent, readingOptions, upload } from "./common.js";
import { redraw } from "./figures.js";
import { rounded, showCaveats } from "./uq.js";

const RUNS = 4;
const section = document.getElementById("inference");
const [form, status, table] = ["form", "[role=status]", "form .scroll"].map((each) => section.querySelector(each));
const figure = section.lastElementChild;

/** The service reads the table, so that it means the same here as on the command line. */
async function readQuestion() {
  const { files, std, discrepancy, table: typed } = form.elements;
  const body = upload(files.files.length ? files.files : [new File([typed.value], "typed.csv")]);
  const query = { ...readingOptions(form), std: std.value.trim() };
  const { measurements, ignored_columns, notes } = await api("inferences/preview", { body, query }).catch((error) => {
    offerReadingOptions(form, error);
    throw error;
  });
  const ignored = ignored_columns.length ? [`Columns not used: ${ignored_columns.join(", ")}.`] : [];
  status.textContent = [`Read ${counted(measurements.length, "experiment")}.`, ...ignored, ...notes].join(" ");
  return { measurements, discrepancy: JSON.parse(discrepancy.value) };
}

function row([name, found]) {
  if (!found.probabilities) return numberRow(name, ...rounded(found));
  const likely = Object.entries(found.probabilities).filter(([, share]) => share >= 0.005);
  return numberRow(name, found.value, likely.map(([level, share]) => `${level} ${percent(share, 0)}`).join(", "));
}

async function infer() {
  table.hidden = figure.hidden = true; // so that a refusal leaves no answer to another question
  status.textContent = "";
  showCaveats(section);
  const json = await readQuestion();
  const read = status.textContent;
  const onProgress = (progress) => (status.textContent = `${read} Sampling: ${percent(progress, 0)}`);
  const found = await api("inferences", { json, query: { fit: page.fit }, slow: true, onProgress });
  const noises = Object.entries(found.noise).map(([name, each]) => [`Noise of ${name}`, each]);
  table.querySelector("tbody").replaceChildren(...[...Object.entries(found.parameters), ...noises].map(row));
  status.textContent = `${read} ${number(found.convergence.effective_samples)} effective samples.`;
  showCaveats(section, found);
  redraw("posterior", { answer: found.id });
  table.hidden = figure.hidden = false;
}

async function suggest() {
  const json = { count: RUNS, ...(await readQuestion()) };
  await api("suggestions", { json, query: { fit: page.fit }, slow: true });
  document.getElementById("suggestions").dispatchEvent(new Event("reserved"));
}

form.addEventListener(
  "submit",
  guarded(section.querySelector(".error"), (event) => (event.submitter?.value ? suggest() : infer())),
);
