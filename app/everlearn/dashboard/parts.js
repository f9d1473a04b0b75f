// The small pieces that every view is made of.

import { h, redraw } from "./dom.js";
import { feed } from "./feed.js";
import { count } from "./format.js";
import { typed } from "./values.js";

export const link = (name, tab = "") => `#/${name}${tab && `/${tab}`}`;

export const panel = (title, about, ...content) =>
  h("section.panel", { "data-key": title, "aria-label": title },
    h("header", h("h2", title), about && h("p.about", about)),
    content);

export const note = (...text) => h("p.note", text);

/** `tone` is "good", "warn" or "bad". */
export const notice = (tone, ...content) =>
  h(`div.notice.${tone}`, { role: tone === "bad" ? "alert" : null }, content);

export const tile = (name, value, about) =>
  h("div.tile", h("dt", name), h("dd.figure", value), about && h("dd.about", about));

export const button = (text, onclick, { kind = "plain", label, off, keys } = {}) =>
  // `off` sets aria-disabled, because a disabled button would lose the focus.
  h(`button.${kind}`, {
    type: onclick ? "button" : "submit",
    "aria-label": label,
    "aria-keyshortcuts": keys,
    "aria-disabled": off ? "true" : null,
    onclick: off ? (event) => event.preventDefault() : onclick,
  }, text);

export function form(submit, ...content) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return h("form", { onsubmit }, content);
}

export const field = (name, control, hint) =>
  h("label.field", h("span.name", name, hint && h("span.hint", ` ${hint}`)), control);

/** Names that start with ">" head columns of numbers. Rows are lists of cells, or `row`s. */
export function table(names, rows, kind = "figures") {
  const cell = (tag, content, column) =>
    h(names[column].startsWith(">") ? `${tag}.number` : tag, content);
  const line = (cells) => cells.map((content, column) => cell("td", content, column));
  return h(`table.${kind}`,
    h("thead", h("tr", names.map((name, column) => cell("th", name.replace(">", ""), column)))),
    h("tbody", rows.map((each) => h("tr", { "data-key": each.key }, line(each.cells ?? each)))));
}

export const row = (key, ...cells) => ({ key, cells });

/** Small buttons from {text: onclick or false}. A screen reader reads each with the `subject`. */
export const rowActions = (subject, actions) =>
  h("div.actions", Object.entries(actions).map(([text, onclick]) =>
    onclick && button(text, onclick, { kind: "small", label: `${text} ${subject}` })));

export const label = (y) => h("bdi.label", typed(y));

/** An answer of several labels, or of none. */
export const labels = (set) =>
  h("span.labels", set.length ? set.map(label) : h("i.about", "no labels"));

const expanded = new Set();

/** `draw` is told whether to draw it all. A button, with one of two `texts`, changes that. */
export function expandable(name, texts, draw) {
  const isOpen = expanded.has(name);
  const toggle = () => {
    expanded[isOpen ? "delete" : "add"](name);
    redraw();
  };
  return [draw(isOpen), button(texts[Number(isOpen)], toggle, { kind: "more" })];
}

/** Draws the first few items, with a button that shows the rest. */
export function firstFew(name, items, few, draw) {
  if (items.length <= few) return draw(items);
  const texts = [`Show all ${count(items.length)}`, `Show the first ${few}`];
  return expandable(name, texts, (isOpen) => draw(isOpen ? items : items.slice(0, few)));
}

/** A status has the figures of all time while a regression has no recent ones. */
export const areRecent = (figures) => figures?.period !== "all_time";

/** Draws from a model's quality report, once there is one. */
export function withQuality(model, draw) {
  const { quality, problem } = feed.reports.get(model.name) ?? {};
  if (quality) {
    // The report may be newer than the status. Tiles show the status's figures, so all else must.
    const period = areRecent(model.quality) ? "recent" : "all_time";
    return draw({ ...quality, [period]: model.quality ?? quality[period] });
  }
  if (model.fault) return note("There are no figures until the fault is mended.");
  return note(problem?.message ?? "Loading…");
}

/** Runs one thing at a time for a view, and says how it went. */
export class Activity {
  isBusy = false;
  #message = null;

  /** `work` may return the words that announce its success. */
  async run(work, meanwhile) {
    if (this.isBusy) return;
    [this.isBusy, this.#message] = [true, meanwhile && note(meanwhile)];
    redraw();
    try {
      const words = await work();
      this.#message = words && notice("good", words);
    } catch (error) {
      this.#message = notice(error.status === 202 ? "warn" : "bad", error.message);
    }
    this.isBusy = false;
    redraw();
  }

  clear() {
    this.#message = null;
  }

  draw() {
    return h("div.outcome", { role: "status", tabindex: -1 }, this.#message?.cloneNode(true));
  }
}
