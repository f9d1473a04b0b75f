// Asking before a change, in the page's one modal dialog.

import { h, patch } from "./dom.js";
import { Activity, button, form } from "./parts.js";

const dialog = document.querySelector("dialog");
let draw = null;

document.addEventListener("redraw", () => dialog.open && draw());

/**
 * Resolves to what `work` gave, or to undefined if the person thinks better of it.
 * `action` names the button. It is a function if that depends on what is typed.
 */
export function ask({ title, content, action, kind = "primary", work }) {
  const activity = new Activity();
  let result;
  const submit = () =>
    activity.run(async () => {
      result = await work();
      dialog.close();
    });
  draw = () =>
    patch(dialog, [
      form(submit,
        h("h2", { id: "dialog-title" }, title),
        content(),
        activity.draw(),
        h("div.actions",
          button("Cancel", () => dialog.close(), { off: activity.isBusy }),
          button(action.call?.() ?? action, null, { kind, off: activity.isBusy }))),
    ]);
  dialog.replaceChildren();
  dialog.oncancel = () => !activity.isBusy; // Escape cannot call back a request that is under way
  draw();
  dialog.showModal();
  dialog.querySelector("input")?.select();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      if (!dialog.open) dialog.replaceChildren(); // it may show an exemplar that is now erased
      resolve(result);
    };
  });
}

/** If the button that opened the dialog has gone with its row, go on from the announcement. */
export async function catchFocus() {
  await new Promise(requestAnimationFrame);
  if (document.activeElement !== document.body) return;
  document.querySelector(".panel .outcome:not(:empty)")?.focus();
}
