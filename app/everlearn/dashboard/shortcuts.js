// A key presses the button that names it in aria-keyshortcuts, so every key has a visible button.

import { h } from "./dom.js";
import { button } from "./parts.js";

const SYMBOLS = { ArrowLeft: "←", ArrowRight: "→" };

export const keyCap = (key) => h("kbd", { "aria-hidden": "true" }, SYMBOLS[key] ?? key);

/** Of its `keys`, which are parted by spaces, the first is shown. */
export const keyButton = (keys, text, onclick, options) =>
  button([keyCap(keys.split(" ")[0]), text], onclick, { kind: "keyed", keys, ...options });

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  // A key that is held down must not label a run of rows unseen.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("input, textarea, select") || document.querySelector("dialog[open]")) return;
  if (key === "Enter" && target.matches("a, button")) return;
  const pressed = document.querySelector(`[aria-keyshortcuts~="${CSS.escape(key)}" i]`);
  if (!pressed) return;
  event.preventDefault();
  pressed.click();
});
