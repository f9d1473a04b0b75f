// The Snapshots tab: keep a model as it is, go back to it or serve it, and undo going back.

import { callModel } from "./api.js";
import { headlineName, measureOf } from "./curves.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { count, counted, moment } from "./format.js";
import { Listing } from "./listing.js";
import { button, field, form, panel, row, rowActions, table } from "./parts.js";
import { restore, tally } from "./reversing.js";
import { mayManage } from "./role.js";
import { pinnedSnapshot, serve, servingPanel } from "./serving.js";

const KINDS = {
  requested: "By request",
  automatic: "Automatic",
  "before-restore": "Before a restore",
  "before-undo": "Before an undo",
};
const MODES = { live: "Serve the newest…", "if-better": "Serve new weights if better…" };

export class Snapshots extends Listing {
  #note = "";
  #undo = null; // the snapshot that reverses the last restore

  constructor() {
    super("snapshots");
  }

  async #take(model) {
    const { id } = await callModel(model.name, "POST", "snapshots", { body: { note: this.#note } });
    this.#note = "";
    return `Took snapshot ${id}.`;
  }

  #restore(model, id, title) {
    return this.change(model, async () => {
      const done = await restore(model, id, title);
      if (done) this.#undo = id === this.#undo ? null : done.undo;
      return done?.words;
    });
  }

  #serve(model, serving) {
    return this.change(model, () => serve(model, serving));
  }

  draw(model) {
    const modes = Object.entries(MODES).filter(([mode]) => mode !== model.spec.serving);
    return [
      panel("Snapshots", "Weights and memory together. Some are taken automatically.",
        mayManage() && this.#drawForm(model),
        this.activity.draw(),
        this.drawItems((snapshots) =>
          table(["Snapshot", "Taken", "Holds", "Note", mayManage() ? ">Actions" : ""],
            snapshots.map((each) => this.#row(model, each)), "rows"))),
      servingPanel(model, mayManage() && h("div.actions",
        modes.map(([mode, text]) => button(text, () => this.#serve(model, mode))))),
    ];
  }

  #drawForm(model) {
    const off = this.activity.isBusy;
    const oninput = ({ target }) => void (this.#note = target.value);
    const undo = () => this.#restore(model, this.#undo, "Undo the restore?");
    const canUndo = this.items?.some(({ id }) => id === this.#undo);
    return form(() => this.change(model, () => this.#take(model)),
      h("div.inline",
        field("Note", h("input", { value: this.#note, oninput, maxlength: 256 }), "optional"),
        button("Take a snapshot", null, { kind: "primary", off }),
        canUndo && button("Undo the restore…", undo, { off })));
  }

  #row(model, snapshot) {
    const { id, alerts } = snapshot;
    const isServed = id === pinnedSnapshot(model);
    const badges = [
      h("span.badge", KINDS[snapshot.kind]),
      isServed && h("span.badge.good", "Being served"),
      alerts.map((kind) => h("span.badge.warn", `Had an alert: ${kind}`)),
      snapshot.predates_erasure && h("span.badge.warn", "Weights predate an erasure"),
    ];
    return row(id,
      h("span.id", `${id}`),
      [moment(snapshot.created_at), h("div.about", `at position ${count(snapshot.position)}`)],
      contents(model, snapshot),
      [snapshot.note && h("bdi", snapshot.note), h("div.labels", badges)],
      mayManage() && rowActions(`snapshot ${id}`, {
        Restore: () => this.#restore(model, id),
        Serve: !isServed && (() => this.#serve(model, { snapshot: id })),
        Delete: !isServed && (() => this.change(model, () => remove(model, id))),
      }));
  }
}

/** What a snapshot holds, to tell it from others at the same position. */
function contents(model, { exemplars, classes, quality, includes }) {
  const { figure, y } = measureOf(model);
  const name = headlineName(model, quality);
  const held = [counted(exemplars, "exemplar"), classes && counted(classes, "class", "classes")];
  return [
    held.filter(Boolean).join(", "),
    includes && h("div.about", `Taught ${tally(includes) || "nothing"}`),
    quality && h("div.about", `${name} then: ${y.describe(quality[figure])}`),
  ];
}

const remove = (model, id) =>
  ask({
    title: `Delete snapshot ${id}?`,
    content: () => h("p", "The model stays as it is, but can no longer go back to that point."),
    action: "Delete",
    kind: "danger",
    work: async () => {
      await callModel(model.name, "DELETE", `snapshots/${id}`);
      return `Deleted snapshot ${id}.`;
    },
  });
