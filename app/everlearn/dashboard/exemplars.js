// Paging through a model's memory, to relabel and erase exemplars.

import { callExemplar, callModel } from "./api.js";
import { ask, catchFocus } from "./dialog.js";
import { h } from "./dom.js";
import { poll } from "./feed.js";
import { count } from "./format.js";
import { AnswerField } from "./inputs.js";
import {
  Activity, button, field, form, label, note, panel, row, rowActions, table,
} from "./parts.js";
import { classifies, excerpt, spoken, typed } from "./values.js";

const PAGE = 20;
const SHOWN_FIELDS = 12;

export function exemplarInput(x) {
  const entries = Array.isArray(x) ? [] : Object.entries(x);
  if (!entries.length || (entries.length === 1 && "text" in x)) {
    return h("bdi.input", excerpt(x.text ?? x));
  }
  return h("div.input.record",
    entries.slice(0, SHOWN_FIELDS).map(([name, value]) =>
      h("span", h("bdi.about", name), " ", h("bdi", excerpt(value)))),
    entries.length > SHOWN_FIELDS && h("span.about", `and ${entries.length - SHOWN_FIELDS} more`));
}

export const exemplarAnswer = (model, y) => label(classifies(model) ? y : spoken(model, y));

const nameOf = ({ id, position }) => id ?? `#${position}`;

/** The exemplar that `nameOf` would call `text`, as a page of one or none. */
async function find(model, text) {
  const position = text.match(/^#(\d+)$/)?.[1];
  for (const address of [{ id: text }, ...(position ? [{ id: null, position }] : [])]) {
    try {
      return { exemplars: [await callExemplar(model.name, "GET", address)] };
    } catch (problem) {
      if (problem.status !== 404) throw problem;
    }
  }
  return { exemplars: [], missing: text };
}

export class Exemplars {
  #activity = new Activity();
  #loads = Promise.resolve(); // in a queue, so that the last class chosen is the one shown
  #page = null;
  #isForbidden = false;
  #y = "";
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
    const query = { limit: PAGE, cursor: cursors.at(-1), ...(this.#y && { y }) };
    const read = async () => {
      try {
        this.#page = await (sought
          ? find(model, sought)
          : callModel(model.name, "GET", "exemplars", { query }));
        this.#cursors = cursors;
      } catch (problem) {
        this.#page = null;
        this.#isForbidden = problem.status === 403;
        if (!this.#isForbidden) throw problem;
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

  async #change(model, question) {
    await this.announce(model, await ask(question));
  }

  #relabel(model, exemplar) {
    const right = new AnswerField(exemplar.y, classifies(model) ? "" : typed(exemplar.y));
    return this.#change(model, {
      title: `Relabel ${nameOf(exemplar)}`,
      content: () => [
        h("blockquote", exemplarInput(exemplar.x)),
        note(`Its answer is now ${spoken(model, exemplar.y)}.`),
        right.draw(model),
      ],
      action: "Relabel",
      work: async () => {
        const { y } = await callExemplar(model.name, "PATCH", exemplar, { y: right.read(model) });
        return `Relabelled ${nameOf(exemplar)} as ${spoken(model, y)}.`;
      },
    });
  }

  #erase(model, exemplar) {
    return this.#change(model, {
      title: `Erase ${nameOf(exemplar)}?`,
      content: () => [
        h("blockquote", exemplarInput(exemplar.x)),
        h("p", "It leaves the memory and every snapshot, and no restore brings it back. ",
          "The weights keep its influence until you rebuild them."),
      ],
      action: "Erase",
      kind: "danger",
      work: async () => {
        await callExemplar(model.name, "DELETE", exemplar);
        return `Erased ${nameOf(exemplar)}.`;
      },
    });
  }

  draw(model) {
    if (this.#isForbidden) {
      return panel("Exemplars", null, note("The read-only key cannot see exemplars."));
    }
    const { exemplars, cursor, missing } = this.#page ?? {};
    const rows = exemplars?.map((each) => this.#row(model, each));
    const turn = (cursors) => () => this.load(model, { cursors });
    const show = (y, sought) => {
      this.#typed = sought;
      this.load(model, { y, sought, cursors: [""] });
    };
    const onchange = ({ target }) => show(target.value, "");
    const oninput = ({ target }) => {
      this.#typed = target.value;
      if (!this.#typed && this.#sought) show("", "");
    };
    const option = (value) => h("option", { value }, value || "All classes");
    const options = ["", ...model.classes.map(typed)].map(option);
    return panel("Exemplars", null,
      h("div.inline.toolbar",
        classifies(model) &&
          field("Class", h("select", { value: this.#y, onchange }, options)),
        form(() => show("", this.#typed.trim()),
          field("Find", h("input", { type: "search", value: this.#typed, oninput }),
            "by id or #position")),
        button("Refresh", turn(this.#cursors)),
        h("nav.pages", { "aria-label": "Pages" },
          button("Previous", turn(this.#cursors.slice(0, -1)), { off: this.#cursors.length === 1 }),
          h("span.about", `Page ${count(this.#cursors.length)}`),
          button("Next", turn([...this.#cursors, cursor]), { off: !cursor }))),
      this.#activity.draw(),
      rows?.length === 0 &&
        note(missing ? `The memory does not hold “${missing}”.` : "There are none here."),
      rows?.length > 0 && table(["Exemplar", "Input", "Answer", ">Actions"], rows, "rows"));
  }

  #row(model, exemplar) {
    const badges = [
      exemplar.count > 1 && `sent ${count(exemplar.count)} times`,
      exemplar.dormant && "retired",
    ].map((mark) => mark && [" ", h("span.badge", mark)]);
    return row(exemplar.position,
      h("bdi.id", nameOf(exemplar)),
      exemplarInput(exemplar.x),
      [exemplarAnswer(model, exemplar.y), badges],
      rowActions(nameOf(exemplar), {
        Try: () => this.tryInput(model, exemplar.x),
        Relabel: () => this.#relabel(model, exemplar),
        Erase: () => this.#erase(model, exemplar),
      }));
  }
}
