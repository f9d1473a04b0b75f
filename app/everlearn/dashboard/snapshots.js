// The Snapshots tab: keep a model as it is, go back to it, and undo going back.

import { callModel } from "./api.js";
import { ask, catchFocus } from "./dialog.js";
import { h } from "./dom.js";
import { poll } from "./feed.js";
import { counted, moment } from "./format.js";
import { Activity, button, field, form, note, panel, row, rowActions, table } from "./parts.js";

const KINDS = {
  requested: "By request",
  automatic: "Automatic",
  "before-restore": "Before a restore",
};

/** What a restore reversed or reinstated, in words. */
function tally(counts) {
  const noun = (kind) => (kind === "rows" ? "exemplar" : kind.slice(0, -1).replace("_", " "));
  const some = Object.entries(counts).filter(([, number]) => number);
  return some.map(([kind, number]) => counted(number, noun(kind))).join(", ");
}

export class Snapshots {
  #activity = new Activity();
  #snapshots = null;
  #note = "";
  #undo = null; // the snapshot that reverses the last restore

  open(model) {
    this.#then(model, () => null);
  }

  /** Do some work, then show the list and the model as it left them. */
  #then(model, work) {
    return this.#activity.run(async () => {
      const done = await work();
      this.#snapshots = (await callModel(model.name, "GET", "snapshots")).snapshots;
      if (done) await poll({ afresh: true });
      return done;
    });
  }

  async #take(model) {
    const { id } = await callModel(model.name, "POST", "snapshots", { body: { note: this.#note } });
    this.#note = "";
    return `Took snapshot ${id}.`;
  }

  async #restore(model, id) {
    const route = `snapshots/${id}/restore`;
    const { reversed, reinstated, left_out, undo } = await callModel(model.name, "POST", route);
    this.#undo = id === this.#undo ? null : undo;
    const back = tally(reinstated) && `, and brought back ${tally(reinstated)}`;
    const lost = left_out ? ` It left out ${counted(left_out, "damaged exemplar")}.` : "";
    return `Restored snapshot ${id}. That undid ${tally(reversed) || "nothing"}${back}.${lost}`;
  }

  async #confirm(model, { text, ...question }) {
    const done = await ask({ ...question, content: () => h("p", text) });
    if (done) await this.#then(model, () => done).then(catchFocus);
  }

  #askToRestore(model, { id, created_at }) {
    return this.#confirm(model, {
      title: `Restore snapshot ${id}?`,
      text: `Weights and memory go back to ${moment(created_at)}. ` +
        (model.fault ? "Because of the fault, you may not be able to undo this." : "You can undo this."),
      action: "Restore",
      work: () => this.#restore(model, id),
    });
  }

  #askToDelete(model, { id }) {
    return this.#confirm(model, {
      title: `Delete snapshot ${id}?`,
      text: "The model stays as it is, but can no longer go back to that point.",
      action: "Delete",
      kind: "danger",
      work: async () => {
        await callModel(model.name, "DELETE", `snapshots/${id}`);
        return `Deleted snapshot ${id}.`;
      },
    });
  }

  draw(model) {
    const off = this.#activity.isBusy;
    const oninput = ({ target }) => void (this.#note = target.value);
    const undo = () => this.#then(model, () => this.#restore(model, this.#undo));
    const canUndo = this.#snapshots?.some(({ id }) => id === this.#undo);
    const rows = this.#snapshots?.map((each) => this.#row(model, each));
    return panel("Snapshots", "Weights and memory together. Some are taken automatically.",
      form(() => this.#then(model, () => this.#take(model)),
        h("div.inline",
          field("Note", h("input", { value: this.#note, oninput, maxlength: 256 }), "optional"),
          button("Take a snapshot", null, { kind: "primary", off }),
          canUndo && button("Undo the restore", undo, { off }))),
      this.#activity.draw(),
      rows?.length === 0 && note("There are no snapshots yet."),
      rows?.length > 0 && table(["Snapshot", "Taken", "Note", ">Actions"], rows, "rows"));
  }

  #row(model, snapshot) {
    return row(snapshot.id,
      h("span.id", `${snapshot.id}`),
      [
        moment(snapshot.created_at),
        h("div.about", `after ${counted(snapshot.position, "exemplar")}`),
      ],
      [
        snapshot.note && [h("bdi", snapshot.note), " "],
        h("span.badge", KINDS[snapshot.kind]),
        snapshot.predates_erasure && [" ", h("span.badge.warn", "Weights predate an erasure")],
      ],
      rowActions(`snapshot ${snapshot.id}`, {
        Restore: () => this.#askToRestore(model, snapshot),
        Delete: () => this.#askToDelete(model, snapshot),
      }));
  }
}
