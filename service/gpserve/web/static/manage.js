// Fits and data: live progress, and everything on the page that changes the surrogate.

import { api, filesOf, guarded, page, rememberUpload } from "./common.js";

const POLL_SECONDS = 0.4;

const ACTIONS = {
  cancel: ({ fit }) => api(`fits/${fit}/cancel`, { method: "POST" }),
  pin: ({ fit }) => api("", { method: "PATCH", json: { default_fit: Number(fit) } }),
  unpin: () => api("", { method: "PATCH", json: { default_fit: null } }),
  withdraw: ({ row }) =>
    confirm(`Keep row ${row} out of later fits?`) && api(`evaluations/${row}`, { method: "DELETE" }),
};

/** Run an action on an event of each node that matches, and show failures in its card. */
function on(selector, type, action) {
  for (const node of document.querySelectorAll(selector)) {
    const alert = (node.closest(".card") ?? node).querySelector(".error");
    node.addEventListener(type, guarded(alert, () => action(node)));
  }
}

on("[data-action]", "click", async (button) => {
  const outcome = await ACTIONS[button.dataset.action](button.closest("tr").dataset);
  if (outcome !== false) location.reload();
});

on("#new-fit", "submit", async (form) => {
  const options = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
  await api("fits", { json: options });
  location.reload();
});

on("#more-runs", "submit", async (form) => {
  const body = filesOf(form.querySelector("input"));
  rememberUpload(await api("evaluations", { query: { split: form.dataset.split }, body }), page.name);
  location.reload();
});

on("#delete", "submit", async () => {
  if (!confirm(`Delete ${page.name}, with all its runs and fits? This cannot be undone.`)) return;
  await api("", { method: "DELETE" });
  location.assign("/");
});

// One poll at a time, oldest first, since fits start in that order.
const running = [...document.querySelectorAll("[data-running]")].reverse();
guarded(document.querySelector("#fits .error"), async () => {
  while (running.length) {
    for (const row of running) {
      const fit = await api(`fits/${row.dataset.fit}`, { query: { wait: POLL_SECONDS } });
      if (fit.ended_at) return location.reload();
      row.querySelector(".badge").textContent = fit.state;
      row.querySelector("progress").value = fit.progress;
      row.querySelector(".stage").textContent = fit.stage ?? "";
    }
  }
})();

document.getElementById("showing")?.addEventListener("change", (event) => event.target.form.submit());

const notes = document.getElementById("upload-notes");
notes.textContent = sessionStorage.getItem(`upload ${page.name}`);
notes.hidden = !notes.textContent;
sessionStorage.removeItem(`upload ${page.name}`);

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
