// What the memory holds of each class, and renaming, merging and retiring classes.

import { callModel, segment } from "./api.js";
import { bar } from "./charts.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { count, counted } from "./format.js";
import { AnswerField } from "./inputs.js";
import { button, firstFew, label, note, notice, row, rowActions, table } from "./parts.js";
import { mayManage } from "./role.js";
import { classNamed, hasSets, spoken, typed } from "./values.js";

/** `changed` is called with the words that announce a change. */
export function classTable(model, classes, changed) {
  const largest = classes.toSorted((a, b) => b.held - a.held);
  const line = ({ y, held = 0, seen, retired, lost }) =>
    row(typed(y),
      [label(y), lost && [" ", h("span.badge.warn", "lost")]],
      h("div.beside", bar(["main", held / (largest[0].held || 1)]), h("span.tally", count(held))),
      h("span.about", seen >= 0 && `of ${count(seen)} seen`,
        retired > 0 && `, ${count(retired)} retired`),
      mayManage() && rowActions(`class ${typed(y)}`, {
        Rename: () => rename(model, y).then(changed),
        Retire: () => retire(model, y, held).then(changed),
      }));
  const names = ["Class", "Held", "", mayManage() ? ">Actions" : ""];
  const draw = (shown) => table(names, shown.map(line), "rows");
  return firstFew(`classes ${model.name}`, largest, 6, draw);
}

/** Whether a label that the model has never met is taken or refused. */
export function closedList(model, changed) {
  const allowed = model.spec.classes;
  const unused = allowed?.filter((y) => !model.classes.includes(y));
  return h("div.inline.aside",
    allowed
      ? note("The list of classes is closed, so any other label is refused.",
        unused.length > 0 && ` It also allows ${spoken(model, unused)}.`)
      : note("Any new label makes a new class."),
    mayManage() && button(allowed ? "Allow another class…" : "Close the list…",
      () => (allowed ? allow : close)(model).then(changed), { kind: "small" }));
}

const addToList = (model, classes) => callModel(model.name, "PATCH", "", { body: { classes } });

const close = (model) =>
  ask({
    title: "Close the list of classes?",
    content: () => h("p", "Any other label is then refused, so that a slip cannot make a class. ",
      "You can allow more later, but not open the list again."),
    action: "Close the list",
    work: () => addToList(model, model.classes).then(() => "The list is closed."),
  });

function allow(model) {
  const name = new AnswerField(model.spec.classes[0]);
  return ask({
    title: "Allow another class",
    content: () => name.draw(model, "Name", null),
    action: "Allow",
    work: async () => {
      const y = name.read(model);
      await addToList(model, [y]);
      return `${spoken(model, y)} is allowed.`;
    },
  });
}

const callClass = (model, method, y, body) =>
  callModel(model.name, method, `classes/${segment(y)}`, { body });

function rename(model, y) {
  const name = new AnswerField(y, typed(y));
  const other = () => {
    const named = classNamed(model, name.text);
    return named === y ? undefined : named;
  };
  return ask({
    title: `Rename ${spoken(model, y)}`,
    content: () => [
      name.draw(model, "New name", null),
      other() === undefined
        ? note("Giving it the name of another class merges the two.")
        : notice("warn", `${spoken(model, other())} is a class already, so this merges the two. ` +
          "Only restoring a snapshot parts them again."),
    ],
    action: () => (other() === undefined ? "Rename" : "Merge"),
    work: async () => {
      const into = await callClass(model, "PATCH", y, { y: name.read(model) });
      const how = into.merged ? "is merged into" : "is now";
      return `${spoken(model, y)} ${how} ${spoken(model, into.y)}.`;
    },
  });
}

/** After an erasure, which may have taken the last exemplar of the class. */
export async function offerToRetire(model, y) {
  const query = { y, limit: 1 };
  const page = await callModel(model.name, "GET", "exemplars", { query }).catch(() => null);
  return page?.exemplars.length === 0 && retire(model, y, 0);
}

function retire(model, y, held) {
  const loss = hasSets(model) ? "takes it off" : "drops";
  return ask({
    title: `Retire ${spoken(model, y)}?`,
    content: () => h("p", held
      ? `The model stops giving this answer, and ${loss} ${counted(held, "exemplar")}.`
      : "It has no exemplars left, but the model may give this answer until it is retired."),
    action: "Retire",
    kind: "danger",
    work: async () => {
      await callClass(model, "DELETE", y);
      return `Retired ${spoken(model, y)}.`;
    },
  });
}
