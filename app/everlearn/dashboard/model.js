// One model's page: what needs attention, and its tabs.

import { fullAlerts, stateBadge } from "./alerts.js";
import { callModel } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { poll } from "./feed.js";
import { Learning } from "./learning.js";
import { Memory } from "./memory.js";
import { describe } from "./overview.js";
import { button, link, notice } from "./parts.js";
import { Review } from "./review.js";
import { mayManage, mayTeach } from "./role.js";
import { SetAside } from "./set-aside.js";
import { Snapshots } from "./snapshots.js";
import { Trying } from "./trying.js";
import { Uploads } from "./uploads.js";

const TITLES = {
  learning: "Learning",
  try: "Try",
  review: "Review",
  memory: "Memory",
  uploads: "Uploads",
  snapshots: "Snapshots",
};

const offeredTabs = () => Object.keys(TITLES).filter((tab) => tab !== "review" || mayTeach());

export class ModelPage {
  #setAside = new SetAside();
  #tabs = {
    learning: new Learning(),
    try: new Trying(),
    review: new Review(),
    memory: new Memory((model, x) => {
      location.hash = link(model.name, "try");
      this.#tabs.try.ask(model, x);
    }),
    uploads: new Uploads(),
    snapshots: new Snapshots(),
  };

  #shown = (tab) => (offeredTabs().includes(tab) ? tab : "learning");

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
        mayManage() && button("Delete model…", () => remove(model), { kind: "small" }),
        h("p.about", describe(model))),
      fullAlerts(model, shown),
      this.#setAside.draw(model),
      model.erased_since_rebuild && notice("warn",
        h("p", "The weights still carry the influence of erased exemplars."),
        mayManage() && button("Rebuild…", () => rebuild(model).then(() => this.open(model, tab)), {
          kind: "small",
        })),
      h("nav.tabs", { "aria-label": "Model" }, offeredTabs().map((name) =>
        h("a", { href: link(model.name, name), "aria-current": current(name) }, TITLES[name]))),
      h("div.stack", { "data-key": `${model.name} ${shown}` }, this.#tabs[shown].draw(model)),
    ];
  }
}

async function remove({ name }) {
  const isGone = await ask({
    title: `Delete ${name}?`,
    content: () => h("p",
      "Its weights, memory and snapshots go, with the rows that wait for a label. ",
      "This cannot be undone."),
    action: "Delete",
    kind: "danger",
    work: () => callModel(name, "DELETE", ""),
  });
  if (!isGone) return;
  await poll();
  location.hash = "#/";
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
