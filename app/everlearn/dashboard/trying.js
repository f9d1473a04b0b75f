// The Try tab: ask about an input, see why the model answers as it does, and correct it.

import { callModel } from "./api.js";
import { bar } from "./charts.js";
import { agrees, copiesOf, correct, predict } from "./correcting.js";
import { h } from "./dom.js";
import { exemplarAnswer, exemplarInput } from "./exemplars.js";
import { poll } from "./feed.js";
import { amount, chance, counted, percent } from "./format.js";
import { AnswerField, InputForm } from "./inputs.js";
import { Activity, button, form, label, note, panel, table } from "./parts.js";
import { classifies, excerpt, spoken, typed } from "./values.js";

const SIMILAR = 5;
const UNFAMILIAR = 0.5; // the strangest twentieth of ordinary inputs

export class Trying {
  #input = new InputForm();
  #asking = new Activity();
  #correcting = new Activity();
  #x = null;
  #answer = null;
  #right = null;

  /** The model may have been mended on another tab since it answered. */
  open(model) {
    this.#input.study(model);
    if (this.#answer && !this.#input.isEdited) this.ask(model);
  }

  /** With an `x`, that is put in the form first. */
  ask(model, x) {
    return this.#asking.run(() => this.#ask(model, x));
  }

  async #ask(model, given) {
    if (this.#correcting.isBusy) return;
    if (given) this.#input.fill(given);
    await this.#input.study(model);
    try {
      this.#x = this.#input.read(model);
      this.#answer = await predict(model, this.#x);
    } catch (error) {
      this.#answer = null;
      throw error;
    }
    this.#right = new AnswerField(this.#answer.y);
    this.#correcting.clear();
  }

  #borrow(model) {
    return this.#asking.run(async () => {
      const y = model.classes.length ? { y: anyOf(model.classes) } : {};
      const { exemplars } = await callModel(model.name, "GET", "exemplars", { query: y });
      if (!exemplars.length) throw new Error("None of that class is held. Try again.");
      await this.#ask(model, anyOf(exemplars).x);
    });
  }

  #correct(model, read) {
    return this.#correcting.run(async () => {
      const y = read();
      const answer = (this.#answer = await correct(model, this.#x, y));
      poll({ afresh: true });
      const said = spoken(model, answer.y);
      if (agrees(model, answer, y)) return `Learned. The model now answers ${said}.`;
      throw new Error(`Taught, but the model still answers ${said}: what else it knows outweighs ` +
        "one exemplar. Teach it again, or relabel the similar exemplars if they are wrong too.");
    }, "Teaching…");
  }

  draw(model) {
    if (!model.position.learned) return note("This model has learned nothing yet.");
    const answer = this.#answer;
    const off = this.#correcting.isBusy;
    const borrow = button("Use a remembered one", () => this.#borrow(model), { off });
    const isStale = answer && this.#input.isEdited;
    return [
      h("div.grid",
        panel("Input", model.fields.length > 1 && "Fields left empty count as absent.",
          form(() => this.ask(model),
            this.#input.draw(model),
            h("div.actions",
              button("Predict", null, { kind: "primary", off }),
              model.memory.size > 0 && borrow)),
          this.#asking.draw()),
        panel("Answer", null,
          h(isStale ? "div.answer.stale" : "div.answer", { "aria-live": "polite" },
            answer ? this.#drawAnswer(model, answer) : note("The answer will appear here.")),
          answer && this.#drawCorrection(model))),
      answer?.similar?.length > 0 && similar(model, answer.similar.slice(0, SIMILAR)),
    ];
  }

  #drawAnswer(model, answer) {
    const choose = (y) =>
      answer.similar && !this.#input.isEdited &&
      button("Teach", () => this.#correct(model, () => y), {
        kind: "small",
        label: `Teach ${excerpt(y)} as the right answer`,
        off: this.#correcting.isBusy,
      });
    return [classifies(model) ? probabilities(answer, choose) : intervals(answer), novelty(answer)];
  }

  #drawCorrection(model) {
    if (!this.#answer.similar) return note("The read-only key cannot see exemplars or correct.");
    if (this.#input.isEdited) return note("The input has changed. Predict again.");
    const copies = copiesOf(this.#x, this.#answer).length;
    return h("div.correction",
      form(() => this.#correct(model, () => this.#right.read(model)),
        h("div.inline",
          this.#right.draw(model),
          button("Correct", null, { off: this.#correcting.isBusy }))),
      copies > 0 &&
        note(`Correcting relabels ${counted(copies, "remembered exemplar")} with this very input.`),
      this.#correcting.draw());
  }
}

const anyOf = (items) => items[Math.floor(Math.random() * items.length)];

const probabilities = (answer, choose) => [
  h("p.verdict", label(answer.y), h("span.about", `${chance(answer.confidence)} sure`)),
  h("ul.bars", { "aria-label": "Probabilities" }, answer.probabilities.map(({ y, p }) =>
    h("li", { "data-key": typed(y) },
      label(y), bar(["main", p]), h("b", chance(p)), choose(y) || h("span")))),
];

function intervals({ y, interval }) {
  const between = ([low, high]) => `${amount(low)} to ${amount(high)}`;
  if (!Array.isArray(y)) {
    return h("p.verdict", amount(y), h("span.about", `90% interval: ${between(interval)}`));
  }
  return table(["Output", ">Answer", ">90% interval"],
    y.map((value, output) => [`${output + 1}`, h("b", amount(value)), between(interval[output])]));
}

function novelty({ novelty: score }) {
  const isStrange = score > UNFAMILIAR;
  const meter = bar([isStrange ? "lost" : "baseline", score]);
  return h("div.novelty",
    h("div.beside", "Novelty", meter, h("b", score.toFixed(2))),
    note(isStrange
      ? "This is unlike what the model remembers, so treat the answer with care."
      : "Near 1, an input is unlike anything the model remembers."));
}

const similar = (model, exemplars) =>
  panel("Similar exemplars", "The nearest in the memory.",
    table(["Input", "Answer", ">Similarity"],
      exemplars.map(({ x, y, similarity }) =>
        [exemplarInput(x), exemplarAnswer(model, y), percent(similarity)])));
