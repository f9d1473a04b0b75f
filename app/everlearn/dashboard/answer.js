// The parts of a prediction, as the Try tab shows them.

import { bar } from "./charts.js";
import { h } from "./dom.js";
import { amount, chance, finePercent, percent } from "./format.js";
import { label, labels, note, notice, panel, table } from "./parts.js";
import { hasClasses, hasSets, spoken, typed } from "./values.js";

const UNFAMILIAR = 0.5; // the strangest twentieth of ordinary inputs

export const probabilities = (answer, choose) => [
  h("p.verdict", (Array.isArray(answer.y) ? labels : label)(answer.y),
    h("span.about", `${chance(answer.confidence)} sure`,
      Array.isArray(answer.y) && " that none is wrong or missing")),
  h("ul.bars", { "aria-label": "Probabilities" }, answer.probabilities.map(({ y, p }) =>
    h("li", { "data-key": typed(y) },
      label(y), bar(["main", p]), h("b", chance(p)), choose(y) || h("span")))),
];

export function intervals({ y, interval }) {
  const between = ([low, high]) => `${amount(low)} to ${amount(high)}`;
  if (!Array.isArray(y)) {
    return h("p.verdict", amount(y), h("span.about", `90% interval: ${between(interval)}`));
  }
  return table(["Output", ">Answer", ">90% interval"],
    y.map((value, output) => [`${output + 1}`, h("b", amount(value)), between(interval[output])]));
}

export function novelty({ novelty: score }) {
  const isStrange = score > UNFAMILIAR;
  const meter = bar([isStrange ? "lost" : "baseline", score]);
  return h("div.novelty",
    h("div.beside", "Novelty", meter, h("b", score.toFixed(2))),
    note(isStrange
      ? "This is unlike what the model remembers, so treat the answer with care."
      : "Near 1, an input is unlike anything the model remembers."));
}

export const abstention = ({ abstain }, precision) =>
  abstain !== undefined && (abstain
    ? notice("warn", `It abstains. Answers like this have not proved ${percent(precision)} right.`)
    : notice("good", `It does not abstain at a precision of ${percent(precision)}.`));

export const quantiles = (model, answer) =>
  panel("Quantiles", "How likely the amount is to be this or less.",
    table(["Chance", ">Amount"],
      answer.quantiles.map(({ q, y }) => [finePercent(q), spoken(model, y)])));

export function reasons(model, answer) {
  const size = ({ effect }) => Math.max(...[effect].flat().map(Math.abs));
  const largest = Math.max(...answer.reasons.map(size));
  const signed = (effect) =>
    `${effect > 0 ? "+" : ""}${hasClasses(model) ? finePercent(effect) : amount(effect)}`;
  const moved = hasSets(model) ? "the likeliest label's probability"
    : hasClasses(model) ? "the answer's probability" : "the amount";
  const line = (each) =>
    h("li",
      h("span", each.word === undefined
        ? label(each.field)
        : [label(`“${each.word}”`), " ", h("bdi.about", each.field)]),
      bar([each.effect < 0 ? "lost" : "main", size(each) / largest]),
      h("b", [each.effect].flat().map(signed).join("; ")));
  return panel("Reasons", `What each part of the input adds to ${moved}.`,
    answer.reasons.length
      ? h("ul.bars", answer.reasons.map(line))
      : note("No one field or word moves this answer."));
}
