// The banner for journal entries that could not be learned. The server cannot tell that their rows
// have been mended and sent again, so the browser remembers that the banner was dismissed.

import { callModel, exactly } from "./api.js";
import { h, redraw } from "./dom.js";
import { count } from "./format.js";
import { Activity, button, notice } from "./parts.js";
import { mayManage } from "./role.js";

// Keyed by the model's time of creation: its name should not stay in the browser after Lock, and
// could pass to another model.
const place = (model) => `everlearn-dismissed ${model.created_at}`;

export function undismissed(model) {
  const newestDismissed = Number(localStorage.getItem(place(model)));
  return model.set_aside.filter(({ entry }) => entry > newestDismissed);
}

function dismissUpTo(model, entry) {
  localStorage.setItem(place(model), entry);
  redraw();
}

export const showAgainButton = (model) =>
  undismissed(model).length < model.set_aside.length &&
    button("Show dismissed set-aside entries", () => dismissUpTo(model, 0), { kind: "more" });

export class SetAside {
  #downloading = new Activity();

  draw(model) {
    const failures = undismissed(model);
    const span = ({ entry, first, last }) =>
      first > last ? `Journal entry ${entry}` : `Exemplars ${count(first)} to ${count(last)}`;
    const save = () => this.#downloading.run(() => download(model));
    return failures.length > 0 && notice("warn",
      h("div",
        h("p", "These entries could not be learned, and were set aside:"),
        h("ul", failures.map((failure) => h("li", `${span(failure)}: ${failure.error}`))),
        this.#downloading.draw()),
      h("div.actions",
        mayManage() && button("Download them", save, { kind: "small" }),
        button("Dismiss", () => dismissUpTo(model, failures.at(-1).entry), { kind: "small" })));
  }
}

async function download({ name }) {
  const { exemplars } = await callModel(name, "GET", "set-aside");
  const rows = exemplars.map(({ id, x, y }) => ({ id, x, y })); // as they can be taught again
  const href = URL.createObjectURL(new Blob([JSON.stringify(rows, exactly)]));
  h("a", { href, download: `${name}-set-aside.json` }).click();
  URL.revokeObjectURL(href);
}
