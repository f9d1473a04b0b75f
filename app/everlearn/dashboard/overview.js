// Every model, side by side.

import { key } from "./api.js";
import { measureOf, qualityCurve } from "./curves.js";
import { h } from "./dom.js";
import { backlog } from "./feed.js";
import { forgettingChart, keptTile } from "./forgetting.js";
import { count, counted } from "./format.js";
import { link, note, stateBadge, tile, withQuality } from "./parts.js";
import { classifies, hasClasses } from "./values.js";

/** With more models than this the cards have no charts, so that looking loads none of them. */
export const MOST_IN_DETAIL = 6;

export function overview(models) {
  if (!models.length) return welcome();
  const inDetail = models.length <= MOST_IN_DETAIL;
  return [
    h("div.heading", h("h1", { tabindex: -1 }, "Models")),
    h(inDetail ? "div.grid" : "div.grid.dense", models.map((model) => card(model, inDetail))),
  ];
}

export function describe(model) {
  const { memory, rehearsal, task } = model.spec;
  const replays = memory.capacity && (rehearsal.replay || rehearsal.idle);
  const size = hasClasses(model) && counted(model.classes.length, "class", "classes");
  return [task, size, replays ? "with replay" : "no replay"].filter(Boolean).join(" · ");
}

export function learnedTile(model) {
  const pace = backlog(model)
    ? `${count(backlog(model))} waiting`
    : model.rows_per_second && `${count(Math.ceil(model.rows_per_second))} a second`;
  return tile("Learned", count(model.position.learned), pace || "none waiting");
}

export function recentTile(model, figures) {
  const { figure, name, baseline, y } = measureOf(model);
  const against = baseline && `baseline ${y.describe(figures?.[`baseline_${figure}`])}`;
  return tile(name, y.describe(figures?.[figure]), against);
}

function card(model, inDetail) {
  const brief = () => h("dl.tiles", recentTile(model, model.quality), learnedTile(model));
  const full = (quality) => [
    h("dl.tiles",
      classifies(model) && keptTile(quality),
      recentTile(model, quality.recent),
      learnedTile(model)),
    classifies(model) && forgettingChart(model, quality, 6),
    qualityCurve(model, quality),
  ];
  return h("article.panel", { "data-key": model.name, "aria-label": model.name },
    h("header",
      h("div.heading", h("h2", h("a", { href: link(model.name) }, model.name)), stateBadge(model)),
      h("p.about", describe(model))),
    model.set_aside.length > 0 && note("Some entries were set aside."),
    inDetail ? withQuality(model, full) : brief());
}

function welcome() {
  const url = new URL(".", location).href.slice(0, -1);
  const command = (text) => h("pre", text);
  return h("section.panel.alone",
    h("h1", { tabindex: -1 }, "No models yet"),
    h("p", "Teach one from a file, naming the column that holds the answers:"),
    command(`everlearn teach tickets tickets.csv --target topic --url ${url}`),
    h("p", "Or send it a first exemplar:"),
    command(`curl ${url}/v1/models/tickets/exemplars \\\n` +
      `  -d '{"x": "Where is my parcel?", "y": "delivery"}'`),
    h("p", "Or watch two models learn, on a server of their own:"),
    command("everlearn demo"),
    note("A model appears here as soon as it exists. ",
      key.get() && "This server has a key: set EVERLEARN_API_KEY for the first command, " +
        "and give curl the header Authorization: Bearer KEY."));
}
