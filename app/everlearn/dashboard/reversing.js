// Restoring a snapshot and undoing an upload. Both ask first, and both are safe to try again.
// Each resolves to its announcement, `words`, and to `undo`, the snapshot that reverses it.

import { callModel } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { count, counted, moment } from "./format.js";
import { field, note } from "./parts.js";
import { pinnedSnapshot } from "./serving.js";
import { spoken } from "./values.js";

/** Counts of rows, corrections, renames and so on, in words. */
export function tally(counts) {
  const noun = (kind) => (kind === "rows" ? "exemplar" : kind.slice(0, -1).replace("_", " "));
  const some = Object.entries(counts).filter(([, number]) => number);
  return some.map(([kind, number]) => counted(number, noun(kind))).join(", ");
}

/**
 * A request whose answer was lost may have been carried out. Sent twice, it would also reverse what
 * came between. So a second try first looks for the snapshot of `kind` that the first would leave.
 */
async function askOnce(model, kind, { work, ...question }) {
  const left = async () =>
    (await callModel(model.name, "GET", "snapshots")).snapshots.filter((one) => one.kind === kind);
  let newest; // before the first try
  const once = async () => {
    const ids = (await left()).map(({ id }) => id);
    newest ??= Math.max(0, ...ids);
    const undo = ids.findLast((id) => id > newest);
    if (undo) return { undo, words: "The server had already done it, so it was not sent again." };
    return work().catch((problem) => {
      if (problem.status !== 202) throw problem;
      return { queued: problem }; // which closes the dialog, as another try would be queued too
    });
  };
  const outcome = await ask({ ...question, work: once });
  if (outcome?.queued) throw outcome.queued;
  return outcome;
}

const pinNote = (model) =>
  pinnedSnapshot(model) && note(`Answers still come from snapshot ${pinnedSnapshot(model)}.`);

export async function restore(model, id, title = `Restore snapshot ${id}?`) {
  const preview = await callModel(model.name, "GET", `snapshots/${id}`);
  const classes = (names) => names.length > 0 && spoken(model, names);
  const effects = [
    ["It undoes", tally(preview.reversed) || "no exemplar or change"],
    ["It brings back", tally(preview.reinstated)],
    ["Classes that go:", classes(preview.classes_lost)],
    ["Classes that return:", classes(preview.classes_regained)],
  ].filter(([, what]) => what);
  return askOnce(model, "before-restore", {
    title,
    content: () => [
      h("p", `Weights and memory go back to ${moment(preview.created_at)}.`),
      h("ul", effects.map(([effect, what]) => h("li", `${effect} ${what}.`))),
      pinNote(model),
      note("Whatever is taught before you confirm is undone too. ", model.fault
        ? "Because of the fault, you may not be able to undo this."
        : "You can undo this."),
    ],
    action: "Restore",
    work: async () => {
      const done = await callModel(model.name, "POST", `snapshots/${id}/restore`);
      const undid = tally(done.reversed) || "nothing";
      const back = tally(done.reinstated) && `, and brought back ${tally(done.reinstated)}`;
      const lost = done.left_out && ` It left out ${counted(done.left_out, "damaged exemplar")}.`;
      const words = `Restored snapshot ${id}. That undid ${undid}${back}.${lost || ""}`;
      return { undo: done.undo, words };
    },
  });
}

export function undoUpload(model, { from, to }) {
  const range = { from, to };
  const end = (name, key) => {
    const oninput = ({ target }) => void (range[key] = target.value);
    const value = range[key];
    return field(name, h("input", { type: "number", min: 1, required: "", value, oninput }));
  };
  return askOnce(model, "before-undo", {
    title: "Undo these rows?",
    content: () => [
      h("div.inline", end("From position", "from"), end("To position", "to")),
      h("p", "This takes back what they taught, and keeps every other row, rename and correction. ",
        "The old weights answer until it is done. You can reverse it."),
      pinNote(model),
    ],
    action: "Undo",
    work: async () => {
      const body = { from: Number(range.from), to: Number(range.to) };
      const done = await callModel(model.name, "POST", "undo", { body });
      const effects = [
        `${counted(done.removed, "exemplar")} left the memory`,
        done.relabelled && `${count(done.relabelled)} got an earlier label back`,
        done.woken && `${count(done.woken)} came out of retirement`,
      ].filter(Boolean);
      const words = `Undid ${counted(done.undone, "row")}: ${effects.join(", ")}.`;
      return { undo: done.undo, words };
    },
  });
}
