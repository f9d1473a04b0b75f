// What the memory holds of each class, and renaming, merging and retiring classes.

import { callModel, segment } from "./api.js";
import { bar } from "./charts.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { count, counted } from "./format.js";
import { AnswerField } from "./inputs.js";
import { firstFew, label, row, rowActions, table } from "./parts.js";
import { spoken, typed } from "./values.js";

/** `changed` is called with the words that announce a change. */
export function classTable(model, classes, changed) {
  const largest = classes.toSorted((a, b) => b.held - a.held);
  const line = ({ y, held, seen, retired }) =>
    row(typed(y),
      label(y),
      h("div.beside", bar(["main", held / (largest[0].held || 1)]), h("span.tally", count(held))),
      h("span.about", `of ${count(seen)} seen`, retired > 0 && `, ${count(retired)} retired`),
      rowActions(`class ${typed(y)}`, {
        Rename: () => rename(model, y).then(changed),
        Retire: () => retire(model, y, held).then(changed),
      }));
  const draw = (shown) => table(["Class", "Held", "", ">Actions"], shown.map(line), "rows");
  return firstFew(`classes ${model.name}`, largest, 6, draw);
}

const callClass = (model, method, y, body) =>
  callModel(model.name, method, `classes/${segment(y)}`, { body });

function rename(model, y) {
  const name = new AnswerField(y, typed(y));
  return ask({
    title: `Rename ${spoken(model, y)}`,
    content: () => [
      name.draw(model, "New name", null),
      h("p.note", "Giving it the name of another class merges the two."),
    ],
    action: "Rename",
    work: async () => {
      const into = await callClass(model, "PATCH", y, { y: name.read(model) });
      const how = into.merged ? "is merged into" : "is now";
      return `${spoken(model, y)} ${how} ${spoken(model, into.y)}.`;
    },
  });
}

function retire(model, y, held) {
  return ask({
    title: `Retire ${spoken(model, y)}?`,
    content: () =>
      h("p", `The model stops giving this answer, and drops ${counted(held, "exemplar")}.`),
    action: "Retire",
    kind: "danger",
    work: async () => {
      await callClass(model, "DELETE", y);
      return `Retired ${spoken(model, y)}.`;
    },
  });
}
