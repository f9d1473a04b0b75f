// One model's page: what needs attention, and its tabs.

import { callModel, exactly } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { poll } from "./feed.js";
import { count } from "./format.js";
import { Learning } from "./learning.js";
import { Memory } from "./memory.js";
import { describe } from "./overview.js";
import { Activity, button, link, notice, stateBadge } from "./parts.js";
import { Review } from "./review.js";
import { Snapshots } from "./snapshots.js";
import { Trying } from "./trying.js";

const TITLES = {
  learning: "Learning", try: "Try", review: "Review", memory: "Memory", snapshots: "Snapshots",
};

export class ModelPage {
  #downloading = new Activity();
  #tabs = {
    learning: new Learning(),
    try: new Trying(),
    review: new Review(),
    memory: new Memory((model, x) => {
      location.hash = link(model.name, "try");
      this.#tabs.try.ask(model, x);
    }),
    snapshots: new Snapshots(),
  };

  #shown = (tab) => (Object.hasOwn(TITLES, tab) ? tab : "learning");

  open(model, tab) {
    this.#tabs[this.#shown(tab)].open?.(model);
  }

  polled(model, tab) {
    this.#tabs[this.#shown(tab)].polled?.(model);
  }

  draw(model, tab) {
    const shown = this.#shown(tab);
    const current = (name) => (name === shown ? "page" : null);
    return [
      h("div.heading",
        h("h1", { tabindex: -1 }, model.name),
        stateBadge(model),
        h("p.about", describe(model))),
      model.fault && notice("bad",
        h("p", model.fault),
        h("a", { href: link(model.name, "snapshots") }, "See its snapshots")),
      model.set_aside.length > 0 && this.#setAside(model),
      model.erased_since_rebuild && notice("warn",
        h("p", "The weights still carry the influence of erased exemplars."),
        button("Rebuild…", () => rebuild(model).then(() => this.open(model, tab)), {
          kind: "small",
        })),
      h("nav.tabs", { "aria-label": "Model" }, Object.entries(TITLES).map(([name, title]) =>
        h("a", { href: link(model.name, name), "aria-current": current(name) }, title))),
      h("div.stack", { "data-key": `${model.name} ${shown}` }, this.#tabs[shown].draw(model)),
    ];
  }

  #setAside(model) {
    const span = ({ entry, first, last }) =>
      first > last ? `Journal entry ${entry}` : `Exemplars ${count(first)} to ${count(last)}`;
    const save = () => this.#downloading.run(() => download(model));
    return notice("warn",
      h("div",
        h("p", "These entries could not be learned, and were set aside:"),
        h("ul", model.set_aside.map((failure) => h("li", `${span(failure)}: ${failure.error}`))),
        this.#downloading.draw()),
      button("Download them", save, { kind: "small" }));
  }
}

async function download({ name }) {
  const { exemplars } = await callModel(name, "GET", "set-aside");
  const rows = exemplars.map(({ id, x, y }) => ({ id, x, y })); // as they can be taught again
  const href = URL.createObjectURL(new Blob([JSON.stringify(rows, exactly)]));
  h("a", { href, download: `${name}-set-aside.json` }).click();
  URL.revokeObjectURL(href);
}

async function rebuild({ name }) {
  await ask({
    title: `Rebuild ${name}?`,
    content: () => h("p",
      "New weights are trained from the memory alone, while the old ones serve. ",
      "They lose what erased exemplars taught, and also what only evicted ones did."),
    action: "Rebuild",
    work: () => callModel(name, "POST", "rebuild"),
  });
  poll({ afresh: true });
}
