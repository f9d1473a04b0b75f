// Every model, side by side, with those that need attention first.

import { briefAlerts, gravestFirst, needsAttention, stateBadge } from "./alerts.js";
import { headlineName, measureOf, qualityCurve } from "./curves.js";
import { h } from "./dom.js";
import { backlog } from "./feed.js";
import { forgettingChart, keptTile } from "./forgetting.js";
import { count, counted } from "./format.js";
import { link, note, panel, tile, withQuality } from "./parts.js";
import { isOwner } from "./role.js";
import { servingInBrief } from "./serving.js";
import { hasClasses } from "./values.js";
import { firstSteps } from "./welcome.js";

/** With more models than this the cards have no charts, so that looking loads none of them. */
export const MOST_IN_DETAIL = 6;

/** Whether the page has been empty. Its commands then stay, though the first makes a model. */
let wasEmpty = false;

export function overview(models) {
  if (!models.length) return empty();
  const inDetail = models.length <= MOST_IN_DETAIL;
  const ailing = gravestFirst(models.filter(needsAttention));
  const ordered = [...ailing, ...models.filter((model) => !needsAttention(model))];
  const need = ailing.length > 1 ? "need" : "needs";
  const how = ailing.length ? `${count(ailing.length)} of ${count(models.length)}` : "None";
  const verdict = `${how} ${need} attention.`;
  return [
    h("div.heading", h("h1", { tabindex: -1 }, "Models"), h("p.about", verdict)),
    h(inDetail ? "div.grid" : "div.grid.dense", ordered.map((model) => card(model, inDetail))),
    wasEmpty && panel("First steps", null, firstSteps()),
  ];
}

function empty() {
  wasEmpty = isOwner();
  return h("section.panel.alone",
    h("h1", { tabindex: -1 }, "No models yet"),
    isOwner() ? firstSteps() : note("A model that this key is for appears as soon as it exists."));
}

export function describe(model) {
  const { memory, rehearsal, task } = model.spec;
  const replays = memory.capacity && (rehearsal.replay || rehearsal.idle);
  const size = hasClasses(model) && counted(model.classes.length, "class", "classes");
  const replay = replays ? "with replay" : "no replay";
  return [task, size, replay, servingInBrief(model)].filter(Boolean).join(" · ");
}

export function learnedTile(model) {
  const pace = backlog(model)
    ? `${count(backlog(model))} waiting`
    : model.rows_per_second && `${count(Math.ceil(model.rows_per_second))} a second`;
  return tile("Learned", count(model.position.learned), pace || "none waiting");
}

export function recentTile(model) {
  const { figure, ofBaseline, y } = measureOf(model);
  const figures = model.quality ?? {};
  const baseline = `baseline ${y.describe(ofBaseline(figures))}`;
  return tile(headlineName(model, figures), y.describe(figures[figure]), baseline);
}

function card(model, inDetail) {
  const brief = () => h("dl.tiles", recentTile(model), learnedTile(model));
  const full = (quality) => [
    h("dl.tiles",
      hasClasses(model) && keptTile(model, quality),
      recentTile(model),
      learnedTile(model)),
    hasClasses(model) && forgettingChart(model, quality, 6),
    qualityCurve(model, quality),
  ];
  return h("article.panel", { "data-key": model.name, "aria-label": model.name },
    h("header",
      h("div.heading", h("h2", h("a", { href: link(model.name) }, model.name)), stateBadge(model)),
      h("p.about", describe(model))),
    briefAlerts(model),
    inDetail ? withQuality(model, full) : brief());
}
