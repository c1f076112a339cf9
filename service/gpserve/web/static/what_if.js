// Other distributions and correlations for the statistics that are shown. Nothing is stored.

import { element, guarded } from "./common.js";
import { correlationEditor, distributionEditor, withoutPlaces } from "./declaring.js";

/** Calls `apply` with the overrides of POST /statistics, or with nothing once they are dropped. */
export function whatIf(details, apply) {
  const status = details.nextElementSibling;

  function begin() {
    const form = details.querySelector("template").content.firstElementChild.cloneNode(true);
    details.querySelector("form")?.remove();
    details.append(form);
    const [distribution, readPairs] = [distributionEditor(form), correlationEditor(form)];
    const [{ chosen, family }, alert] = [form.elements, form.querySelector(".error")];
    const declared = JSON.parse(chosen.dataset.inputs);
    const declaredPairs = JSON.stringify(readPairs());
    let inputs = {}; // those that have been tried so far
    let untouched;

    chosen.onchange = () => {
      const variable = declared[chosen.selectedIndex];
      const tried = Object.hasOwn(inputs, variable.name);
      distribution.write(tried ? { ...variable, distribution: inputs[variable.name] } : variable);
      family.options[0].text = "as declared";
      untouched = JSON.stringify(distribution.read());
    };
    chosen.onchange();

    form.onsubmit = guarded(alert, async () => {
      const [edited, pairs] = [distribution.read(), readPairs()];
      const change = JSON.stringify(edited) === untouched ? {} : { [declared[chosen.selectedIndex].name]: edited };
      const tried = Object.fromEntries(Object.entries({ ...inputs, ...change }).filter(([, each]) => each));
      const correlations = JSON.stringify(pairs) === declaredPairs ? undefined : pairs;
      const changed = [...Object.keys(tried), ...(correlations ? ["the correlations"] : [])];
      await apply(changed.length ? { inputs: tried, correlations } : undefined).catch(withoutPlaces);
      [inputs, untouched] = [tried, JSON.stringify(edited)];
      status.replaceChildren("Not as declared, in these statistics only: ", element("b", {}, changed.join(", ")));
      status.hidden = !changed.length;
    });
    form.onreset = guarded(alert, async (event) => {
      event.preventDefault();
      await apply();
      status.hidden = true;
      begin();
    });
  }
  details.addEventListener("toggle", begin, { once: true });
}
