// Fits and data: live progress, and everything on the page that changes the surrogate.

import {
  api, guarded, leave, offerReadingOptions, page, pause, readingOptions, reload, rememberUpload, upload,
} from "./common.js";

const POLL_SECONDS = 0.4;

const ACTIONS = {
  cancel: ({ fit }) => api(`fits/${fit}/cancel`, { method: "POST" }),
  pin: ({ fit }) => api("", { method: "PATCH", json: { default_fit: Number(fit) } }),
  unpin: () => api("", { method: "PATCH", json: { default_fit: null } }),
  deleteFit: ({ fit }) =>
    confirm(`Delete fit ${fit}? This cannot be undone.`) && api(`fits/${fit}`, { method: "DELETE" }),
  withdraw: ({ row }) =>
    confirm(`Keep row ${row} out of later fits?`) && api(`evaluations/${row}`, { method: "DELETE" }),
  restore: ({ row }) => api(`evaluations/${row}/restore`, { method: "POST" }),
};

/** Run an action on an event of each node that matches, and show failures in its card. */
function on(selector, type, action) {
  for (const node of document.querySelectorAll(selector)) {
    const alert = (node.closest(".card") ?? node).querySelector(".error");
    node.addEventListener(type, guarded(alert, () => action(node)));
  }
}

on("[data-action]", "click", async (button) => {
  const [{ action }, subject] = [button.dataset, button.closest("[data-fit], [data-row]").dataset];
  if ((await ACTIONS[action](subject)) === false) return;
  await reload(action === "deleteFit" && Number(subject.fit) === page.fit ? { fit: null } : {});
});

on("#new-fit", "submit", async (form) => {
  const options = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
  await api("fits", { json: options });
  await reload({ fits_offset: null });
});

on("#more-runs", "submit", async (form) => {
  const chooser = form.querySelector("[type=file]");
  const query = { split: form.dataset.split, fidelity: form.elements.fidelity?.value, ...readingOptions(form) };
  const added = await api("evaluations", { query, body: upload(chooser.files) }).catch((error) => {
    // A browser refuses to send a file that has changed, so a corrected one has to be chosen again.
    if (!offerReadingOptions(form, error)) chooser.value = "";
    throw error;
  });
  rememberUpload(added, page.name);
  await reload();
});

on("#costs", "submit", async (form) => {
  const costs = [...form.querySelectorAll("input")].map((field) => field.valueAsNumber).filter(Number.isFinite);
  await api("", { method: "PATCH", json: { costs: costs.length ? costs : null } });
  await reload();
});

on("#delete", "submit", async () => {
  if (!confirm(`Delete ${page.name}, with all its runs and fits? This cannot be undone.`)) return;
  await api("", { method: "DELETE" });
  sessionStorage.removeItem(`upload ${page.name}`);
  await leave("/");
});

/** Show a fit's progress. True once there is no more to show. */
async function hasEnded(row) {
  try {
    const fit = await api(`fits/${row.dataset.fit}`, { query: { wait: POLL_SECONDS } });
    row.querySelector(".badge").textContent = fit.state;
    row.querySelector("progress").value = fit.progress;
    row.querySelector(".stage").textContent = fit.stage ?? "";
    return fit.ended_at !== null;
  } catch (error) {
    row.querySelector(".stage").textContent = `${error.message} Trying again…`;
    await pause();
    return error.status === 404;
  }
}

// One poll at a time, oldest first, since fits start in that order.
async function followFits() {
  const running = [...document.querySelectorAll("[data-running]")].reverse();
  for (let turn = 0; running.length; turn++) {
    if (!(await hasEnded(running[turn % running.length]))) continue;
    while (document.querySelector("dialog[open]")) await pause(); // or the edit would be lost
    await reload();
  }
}
followFits();

const notes = document.getElementById("upload-notes");
notes.querySelector("span").textContent = sessionStorage.getItem(`upload ${page.name}`);
notes.hidden = !notes.querySelector("span").textContent;
notes.querySelector("button").onclick = () => {
  sessionStorage.removeItem(`upload ${page.name}`);
  notes.hidden = true;
};

// The menu marks the section that crosses the upper part of the screen.
const menu = new IntersectionObserver(
  (entries) => {
    const current = entries.findLast((entry) => entry.isIntersecting)?.target.id;
    for (const link of current ? document.querySelectorAll("aside nav a") : []) {
      link.ariaCurrent = String(link.hash === `#${current}`);
    }
  },
  { rootMargin: "-35% 0px -64% 0px" },
);
for (const section of document.querySelectorAll("section")) menu.observe(section);
