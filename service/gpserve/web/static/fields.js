// Number fields that hold the number that was meant. Left alone, a browser drops each character
// that it does not expect, so that 1.53e−5 becomes 1.53e5 and 1,5 becomes 15.

const isNumberField = (node) => node.matches?.("input[type=number]");

addEventListener("beforeinput", (event) => {
  const [field, given] = [event.target, event.data];
  if (!isNumberField(field)) return;
  field.setCustomValidity("");
  if (!given || /^[\d.eE+-]+$/.test(given)) return;
  event.preventDefault();
  const text = given.trim().replace(/[\u2010-\u2015\u2212]/g, "-").replace(",", ".");
  const mayBeThousands = /^\D?[1-9]\d{0,2},\d{3}$/.test(given.trim());
  if (!mayBeThousands && /^[\d+-]*\.?[\deE+-]*$/.test(text)) {
    document.execCommand("insertText", false, text); // a number field offers no other way to its caret
  } else {
    field.setCustomValidity(`Write “${given.trim().slice(0, 40)}” as a plain number, such as 1250 or 1.25e-3.`);
    field.reportValidity();
    field.addEventListener("blur", () => field.setCustomValidity(""), { once: true });
  }
});

// Arrows move a field by its data-step, or else by one in its second digit, and not always by 1.
addEventListener("keydown", (event) => {
  const [field, sign] = [event.target, { ArrowUp: 1, ArrowDown: -1 }[event.key]];
  if (!sign || !isNumberField(field) || field.step !== "any") return;
  event.preventDefault();
  const value = field.valueAsNumber || 0;
  const step = Number(field.dataset.step) || 10 ** (Math.floor(Math.log10(Math.abs(value) || 1)) - 1);
  field.value = Number((Math.round(value / step + sign) * step).toPrecision(15));
  for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true }));
});
