// Which weights answer: the newest, a snapshot's, or the last that proved better.

import { callModel } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { amount, count, counted, finePercent } from "./format.js";
import { note, panel, table, withQuality } from "./parts.js";
import { hasClasses } from "./values.js";

export const pinnedSnapshot = (model) => model.spec.serving.snapshot;

/** In a few words, unless the newest weights answer. */
export function servingInBrief(model) {
  if (pinnedSnapshot(model)) return `pinned to snapshot ${pinnedSnapshot(model)}`;
  return model.spec.serving === "if-better" && "serves new weights if better";
}

function explained(serving) {
  if (serving === "live") return "Answers come from the newest weights.";
  if (serving.snapshot) return `Answers come from snapshot ${serving.snapshot}. Learning goes on.`;
  return "Answers come from the same weights until newer ones have done better on later rows.";
}

export const servingPanel = (model, ...actions) =>
  panel("Serving", explained(model.spec.serving),
    model.pinned_at !== null &&
      withQuality(model, ({ serving }) => serving && comparison(model, serving)),
    actions);

function comparison(model, { position, count: rows, served, learning }) {
  const both = (figure, format) => [format(served[figure]), format(learning[figure])];
  return [
    table(["Weights", ">Served", ">Learning"], [
      ["Learned up to position", count(position), count(model.position.learned)],
      [hasClasses(model) ? "Right" : "Within the 90% interval", ...both("right", finePercent)],
      ["Loss", ...both("loss", amount)],
    ]),
    note(rows
      ? `Both were judged on the same ${counted(rows, "new row")}.`
      : "No new row has come to compare them on."),
  ];
}

/** `serving` is as in the spec. */
export const serve = (model, serving) =>
  ask({
    title: "Change what is served?",
    content: () => h("p", `From now on: ${explained(serving)}`),
    action: "Serve",
    work: async () => {
      await callModel(model.name, "PATCH", "", { body: { serving } });
      return `Changed what is served. ${explained(serving)}`;
    },
  });
