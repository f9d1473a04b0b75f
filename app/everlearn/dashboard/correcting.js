// Asking a model about one input, and correcting it until its answer really changes.

import { callExemplar, callModel } from "./api.js";
import { classifies, isSameInput, typed } from "./values.js";

const NEIGHBOURS = 20; // enough to find the copies of an input that the memory holds
const ROUNDS = 8;
const PATIENCE_SECONDS = 20;

export async function predict(model, x) {
  const request = { query: { top: 5, explain: NEIGHBOURS }, body: { x } };
  return (await callModel(model.name, "POST", "predictions", request)).predictions[0];
}

/** The remembered exemplars whose input is `x` itself. */
export const copiesOf = (x, answer) => answer.similar.filter((each) => isSameInput(each.x, x));

/** An amount is never hit exactly, so it is enough that the interval holds it. */
export function agrees(model, answer, y) {
  if (classifies(model)) return answer.y === y;
  const holds = ([low, high], value) => value === null || (low <= value && value <= high);
  return Array.isArray(y)
    ? y.every((value, output) => holds(answer.interval[output], value))
    : holds(answer.interval, y);
}

/**
 * Resolves to the model's answer afterwards.
 *
 * Teaching alone would be one more observation beside any copies with the old answer, so those are
 * relabelled. Relabelling also makes the model rehearse that exemplar above the others.
 */
export async function correct(model, x, y) {
  const { name, spec } = model;
  const deadline = Date.now() + 1000 * PATIENCE_SECONDS;
  const teach = () =>
    callModel(name, "POST", "exemplars", { query: { wait: "learned" }, body: { x, y } });
  const relabel = async (copies) => {
    for (const copy of copies) await callExemplar(name, "PATCH", copy, { y });
  };

  let answer = await predict(model, x);
  for (let round = 0; round < ROUNDS && Date.now() < deadline; round++) {
    const copies = copiesOf(x, answer);
    await relabel(round ? copies : copies.filter((each) => typed(each.y) !== typed(y)));
    if (!copies.length || !spec.rehearsal.idle) await teach();
    await callModel(name, "GET", "", { query: { wait: "settled", timeout: 5 } });
    answer = await predict(model, x);
    if (agrees(model, answer, y)) break;
  }
  return answer;
}
