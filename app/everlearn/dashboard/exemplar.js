// One exemplar, wherever it stands: showing it, relabelling it and erasing it.

import { callExemplar, callModel } from "./api.js";
import { offerToRetire } from "./classes.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { amount, count } from "./format.js";
import { AnswerField } from "./inputs.js";
import { expandable, label, labels, note, rowActions } from "./parts.js";
import { classifies, excerpt, hasSets, spoken, typed } from "./values.js";

const SHOWN_FIELDS = 12;

export const nameOf = ({ id, position }) => id ?? `#${position}`;

/** `write` turns a value into text. */
function drawInput(x, write, mostFields) {
  const value = (each) => (typed(each) ? h("bdi", write(each)) : h("i.about", "empty"));
  const entries = Array.isArray(x) ? [["text", x]] : Object.entries(x);
  if (entries.length === 1 && entries[0][0] === "text") return h("div.input", value(entries[0][1]));
  return h("div.input.record", entries.slice(0, mostFields).map(([name, each]) =>
    h("span", h("bdi.about", name), " ", value(each))));
}

export const wholeInput = (x) => drawInput(x, typed, Infinity);

/** Cut short if it is long, with a button that shows the rest. */
export function exemplarInput(exemplar) {
  const [whole, brief] = [wholeInput(exemplar.x), drawInput(exemplar.x, excerpt, SHOWN_FIELDS)];
  if (whole.textContent === brief.textContent) return whole;
  const texts = ["Read it all", "Show less"];
  return expandable(`input ${exemplar.position}`, texts, (isOpen) => (isOpen ? whole : brief));
}

export function exemplarAnswer(model, exemplar) {
  const badges = [
    exemplar.corrected && "corrected",
    exemplar.count > 1 && `sent ${count(exemplar.count)} times`,
    exemplar.weight && `weight ${amount(exemplar.weight)}`,
    exemplar.dormant && "retired",
  ].map((mark) => mark && [" ", h("span.badge", mark)]);
  if (hasSets(model)) return [labels(exemplar.y), badges];
  return [label(classifies(model) ? exemplar.y : spoken(model, exemplar.y)), badges];
}

/** `changed` is called with the words that announce a change, or with none if there was none. */
export const exemplarActions = (model, exemplar, changed, others = {}) =>
  rowActions(nameOf(exemplar), {
    ...others,
    Relabel: () => relabel(model, exemplar).then(changed),
    Erase: () => erase(model, exemplar).then(changed),
  });

const quoted = ({ x }) => h("blockquote", { tabindex: 0 }, wholeInput(x));

function relabel(model, exemplar) {
  const right = new AnswerField(exemplar.y, classifies(model) ? "" : typed(exemplar.y));
  return ask({
    title: `Relabel ${nameOf(exemplar)}`,
    content: () => [
      quoted(exemplar),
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

/** An exemplar that is not in the memory has only its `id`. */
export async function erase(model, exemplar) {
  const name = nameOf(exemplar);
  const done = await ask({
    title: `Erase ${name}?`,
    content: () => [
      exemplar.x && quoted(exemplar),
      h("p", "It leaves the memory, the rows that wait for a label and every snapshot, and no ",
        "restore brings it back. The weights keep what it taught until you rebuild them."),
    ],
    action: "Erase",
    kind: "danger",
    work: async () => {
      if (exemplar.id === null) await callExemplar(model.name, "DELETE", exemplar);
      else {
        const body = { ids: [exemplar.id] };
        const { missing } = await callModel(model.name, "POST", "erasures", { body });
        if (missing.length) return `Nothing was held under “${name}”, in any of those places.`;
      }
      return `Erased ${name}.`;
    },
  });
  const classes = done && exemplar.position && model.classes.length ? [exemplar.y].flat() : [];
  const words = [done];
  for (const y of classes) words.push(await offerToRetire(model, y));
  return words.filter(Boolean).join(" ");
}
