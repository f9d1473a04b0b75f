// Paging and searching through a model's memory.

import { callExemplar, callModel } from "./api.js";
import { catchFocus } from "./dialog.js";
import { h } from "./dom.js";
import { erase, exemplarActions, exemplarAnswer, exemplarInput, nameOf } from "./exemplar.js";
import { poll } from "./feed.js";
import { count } from "./format.js";
import { Activity, button, field, form, note, panel, row, table } from "./parts.js";
import { hasClasses, typed } from "./values.js";

const PAGE = 20;

/** The exemplar that `nameOf` would call `text`, if the memory holds it. */
async function named(model, text) {
  if (text === "." || text === "..") return null; // no id can be these
  const position = text.match(/^#(\d+)$/)?.[1];
  for (const address of [{ id: text }, ...(position ? [{ id: null, position }] : [])]) {
    try {
      return await callExemplar(model.name, "GET", address);
    } catch (problem) {
      if (![404, 422].includes(problem.status)) throw problem;
    }
  }
  return null;
}

/** One whose very name was sought comes first, whatever the filters. */
async function readPage(model, query) {
  const page = await callModel(model.name, "GET", "exemplars", { query });
  if (!query.q) return page;
  const exact = await named(model, query.q);
  const others = page.exemplars.filter(({ position }) => position !== exact?.position);
  const exemplars = exact && !query.cursor ? [exact, ...others] : others;
  const mayBeId = !exemplars.length || !/\s/.test(query.q);
  return { ...page, exemplars, missing: !exact && mayBeId && query.q };
}

export class Exemplars {
  #activity = new Activity();
  #loads = Promise.resolve(); // in a queue, so that the last class chosen is the one shown
  #page = null;
  #y = "";
  #onlyCorrections = false;
  #typed = "";
  #sought = "";
  #cursors = [""]; // of each page up to the one on show

  /** `tryInput` takes an exemplar's input to the Try tab. */
  constructor(tryInput) {
    this.tryInput = tryInput;
  }

  /** `done` is what to announce once the page has come. */
  load(model, { y = this.#y, sought = this.#sought, cursors = this.#cursors, done } = {}) {
    this.#sought = sought;
    this.#y = model.classes.map(typed).includes(y) ? y : "";
    const query = { limit: PAGE, cursor: cursors.at(-1), q: sought };
    if (this.#y) query.y = y;
    if (this.#onlyCorrections) query.corrected = true;
    const read = async () => {
      try {
        this.#page = await readPage(model, query);
        this.#cursors = cursors;
      } catch (problem) {
        this.#page = null;
        throw problem;
      }
      return done;
    };
    return (this.#loads = this.#loads.then(() => this.#activity.run(read)));
  }

  /** After a dialog: show the memory as its change left it, if it made one. */
  async announce(model, done, place = {}) {
    if (!done) return;
    await Promise.all([this.load(model, { ...place, done }), poll({ afresh: true })]);
    catchFocus();
  }

  draw(model) {
    const { exemplars, cursor, missing } = this.#page ?? {};
    const rows = exemplars?.map((each) => this.#row(model, each));
    const turn = (cursors) => () => this.load(model, { cursors });
    const show = (place) => this.load(model, { ...place, cursors: [""] });
    const onchange = ({ target }) => show({ y: target.value });
    const oninput = ({ target }) => {
      this.#typed = target.value;
      if (!this.#typed && this.#sought) show({ sought: "" });
    };
    const onKind = ({ target }) => {
      this.#onlyCorrections = Boolean(target.value);
      show();
    };
    const kinds = [["", "All"], ["only", "Corrections"]].map(([value, name]) =>
      h("option", { value }, name));
    const eraseId = async () => this.announce(model, await erase(model, { id: missing }));
    const option = (value) => h("option", { value }, value || "All classes");
    const options = ["", ...model.classes.map(typed)].map(option);
    return panel("Exemplars", null,
      h("div.inline.toolbar",
        hasClasses(model) &&
          field("Class", h("select", { value: this.#y, onchange }, options)),
        field("Kind",
          h("select", { value: this.#onlyCorrections ? "only" : "", onchange: onKind }, kinds)),
        form(() => show({ sought: this.#typed.trim() }),
          field("Find", h("input", { type: "search", value: this.#typed, oninput }),
            "words, id or #position")),
        button("Refresh", turn(this.#cursors)),
        h("nav.pages", { "aria-label": "Pages" },
          button("Previous", turn(this.#cursors.slice(0, -1)), { off: this.#cursors.length === 1 }),
          h("span.about", `Page ${count(this.#cursors.length)}`),
          button("Next", turn([...this.#cursors, cursor]), { off: !cursor }))),
      this.#activity.draw(),
      rows?.length === 0 && note("There are none here."),
      rows?.length > 0 && table(["Exemplar", "Input", "Answer", ">Actions"], rows, "rows"),
      missing && h("div.inline.aside",
        note(`No exemplar in the memory has the id “${missing}”. `,
          "A snapshot may hold it, or it may be waiting for a label."),
        button("Erase this id everywhere…", eraseId, { kind: "small" })));
  }

  #row(model, exemplar) {
    return row(exemplar.position,
      h("bdi.id", nameOf(exemplar)),
      exemplarInput(exemplar),
      exemplarAnswer(model, exemplar),
      exemplarActions(model, exemplar, (done) => this.announce(model, done), {
        Try: () => this.tryInput(model, exemplar.x),
      }));
  }
}
