// The Uploads tab: what a model was sent lately, how well it agreed, and taking a bad one back.

import { bar } from "./charts.js";
import { h } from "./dom.js";
import { count, counted, moment, percent } from "./format.js";
import { Listing } from "./listing.js";
import { button, firstFew, note, panel, row, rowActions, table } from "./parts.js";
import { restore, undoUpload } from "./reversing.js";
import { mayManage } from "./role.js";
import { showAgainButton } from "./set-aside.js";

const LISTED = 15;
const KINDS = {
  exemplars: "exemplar", labels: "late label", assumed: "assumed label", corrections: "correction",
};

export class Uploads extends Listing {
  #undo = null; // the snapshot that reverses the last undo

  constructor() {
    super("uploads");
  }

  #undoUpload(model, upload) {
    return this.change(model, async () => {
      const done = await undoUpload(model, upload);
      if (done) this.#undo = done.undo;
      return done?.words;
    });
  }

  #reverse(model) {
    return this.change(model, async () => {
      const done = await restore(model, this.#undo, "Reverse the undo?");
      if (done) this.#undo = null;
      return done?.words;
    });
  }

  draw(model) {
    const draw = (shown) => table(["Upload", "Agreement", "", mayManage() ? ">Actions" : ""],
      shown.map((upload) => this.#row(model, upload)), "rows");
    // A suspect is never among those that are folded away.
    const few = (uploads) => Math.max(LISTED, uploads.findLastIndex(isSuspect) + 1);
    return panel("Recent uploads",
      "Agreement is the share of an upload that the model answered rightly before learning it. " +
        "The model learns from a bad run as it comes, so look at a suspect's neighbours too.",
      this.activity.draw(),
      this.#undo && h("div.actions", button("Reverse the undo…", () => this.#reverse(model))),
      !model.memory.capacity && note("With no memory, only a restore can take an upload back."),
      this.drawItems((uploads) => firstFew(`uploads ${model.name}`, uploads, few(uploads), draw)),
      showAgainButton(model));
  }

  #row(model, upload) {
    const { from, to, rows, undone, undone_rows, sender } = upload;
    const span = from === to ? `position ${count(from)}` : `positions ${count(from)} to ${count(to)}`;
    const canUndo = mayManage() && model.memory.capacity > 0 && !undone;
    return row(from,
      [
        counted(rows, KINDS[upload.kind]),
        sender && [" from ", h("bdi", sender)],
        h("div.about", `${moment(upload.when)} · ${span}`),
      ],
      agreement(upload),
      [
        isSuspect(upload) && [h("span.badge.warn", "Suspect"), " "],
        undone_rows > 0 && h("span.badge", undone ? "Undone" : `${count(undone_rows)} undone`),
      ],
      canUndo && rowActions(span, { Undo: () => this.#undoUpload(model, upload) }));
  }
}

const isSuspect = ({ suspect, undone }) => suspect && !undone;

function agreement({ agreement: share, usual, suspect }) {
  if (share === null) return h("span.about", "not judged");
  return h("div.beside",
    bar([suspect ? "lost" : "main", share]),
    h("b.tally", percent(share)),
    h("span.about.usual", usual !== null && `usually ${percent(usual)}`));
}
