// The page's frame, and which view the address asks for: #/ or #/MODEL/TAB.

import { key, lock } from "./api.js";
import { h, patch } from "./dom.js";
import { feed, follow, identityOf, poll } from "./feed.js";
import { ModelPage } from "./model.js";
import { MOST_IN_DETAIL, overview } from "./overview.js";
import { button, note, notice } from "./parts.js";
import { keyForm } from "./unlocking.js";

const page = document.getElementById("page");
const pages = new Map(); // kept, so that what was typed survives a look elsewhere
let opened = null;

function address() {
  const [, name = "", tab = ""] = location.hash.split("/");
  return { name, tab };
}

function content() {
  const { name, tab } = address();
  if (!feed.models) return feed.problem ? null : note("Loading…");
  if (!name) return overview(feed.models);
  const model = feed.models.find((each) => each.name === name);
  if (!model) {
    return h("section.panel.alone",
      h("h1", { tabindex: -1 }, "There is no such model"),
      h("p", "It may have been deleted. ", h("a", { href: "#/" }, "See all models")));
  }
  const identity = identityOf(model);
  if (!pages.has(identity)) pages.set(identity, new ModelPage());
  if (!feed.problem && opened !== `${identity} ${tab}`) {
    opened = `${identity} ${tab}`;
    queueMicrotask(() => pages.get(identity).open(model, tab));
  }
  return pages.get(identity).draw(model, tab);
}

function draw() {
  const { problem } = feed;
  const { name } = address();
  const isLocked = problem?.status === 401;
  const isLost = Boolean(problem) && !isLocked;
  if (problem || !name) opened = null; // so that a tab loads its lists again when it is back
  document.title = name ? `${name} · Everlearn` : "Everlearn";
  patch(page, [
    h("header.top",
      h("a.brand", { href: "#/" }, h("img", { src: "dashboard/icon.svg", alt: "" }), "Everlearn"),
      h("nav", { "aria-label": "Server" },
        h("a", { href: "#/" }, "Models"),
        h("a", { href: "docs" }, "API"),
        key.get() && !isLocked && button("Lock", lock, { kind: "small" }))),
    h("div.connection", isLost &&
      notice("bad", `${problem.message} The page keeps trying; what it shows may be stale.`)),
    h(isLost ? "main.stack.stale" : "main.stack", isLocked ? keyForm() : content()),
  ]);
  if (isLocked && document.activeElement === document.body) document.querySelector("input").focus();
}

document.addEventListener("redraw", draw);
document.addEventListener("polled", () => {
  const { name, tab } = address();
  const model = feed.models.find((each) => each.name === name);
  if (model) pages.get(identityOf(model))?.polled(model, tab);
});
addEventListener("hashchange", () => {
  draw();
  poll();
  if (document.activeElement !== document.body) return;
  // The link that was followed has left the page, so the keyboard goes on from the new heading.
  scrollTo(0, 0);
  document.querySelector("h1")?.focus({ preventScroll: true });
  // On a phone, alerts can push the tab that was asked for off the screen.
  const tabs = address().tab && document.querySelector(".tabs");
  if (tabs && tabs.getBoundingClientRect().top > innerHeight / 2) tabs.scrollIntoView();
});
draw();
follow((models) => {
  const { name } = address();
  if (name) return models.filter((model) => model.name === name);
  return models.length <= MOST_IN_DETAIL ? models : [];
});
