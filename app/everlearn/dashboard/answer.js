// The parts of a prediction, as the Try tab shows them.

import { bar } from "./charts.js";
import { h } from "./dom.js";
import { amount, chance } from "./format.js";
import { label, note, table } from "./parts.js";
import { typed } from "./values.js";

const UNFAMILIAR = 0.5; // the strangest twentieth of ordinary inputs

export const probabilities = (answer, choose) => [
  h("p.verdict", label(answer.y), h("span.about", `${chance(answer.confidence)} sure`)),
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
