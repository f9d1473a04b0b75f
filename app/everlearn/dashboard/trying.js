// The Try tab: ask about an input, see why the model answers as it does, and correct it.

import { abstention, intervals, novelty, probabilities, quantiles, reasons } from "./answer.js";
import { callModel, correct, exactly, predict } from "./api.js";
import { catchFocus } from "./dialog.js";
import { h, redraw } from "./dom.js";
import { exemplarActions, exemplarAnswer, exemplarInput } from "./exemplar.js";
import { poll } from "./feed.js";
import { percent } from "./format.js";
import { AnswerField, InputForm } from "./inputs.js";
import { Activity, button, field, form, note, panel, row, table } from "./parts.js";
import { mayManage, mayTeach } from "./role.js";
import {
  classifies, hasClasses, hasSets, isSameAnswer, spoken, toggled, typed,
} from "./values.js";

const PRECISIONS = ["", "0.8", "0.9", "0.95", "0.99"];

export class Trying {
  #input = new InputForm();
  #asking = new Activity();
  #correcting = new Activity();
  #mending = new Activity();
  #x = null;
  #answer = null;
  #right = null;
  #precision = "";
  #levels = "0.1, 0.5, 0.9";
  #query = null; // that the answer on screen came from
  #asked = 0; // so that an answer which comes late does not replace a newer one
  #stamp = null; // of the model as it was last seen

  open(model) {
    this.#input.study(model);
    this.#stamp = null;
    this.polled(model);
  }

  /** Whatever changed the model, here or elsewhere, the answer on screen follows it. */
  async polled(model) {
    const isIdle = () => this.#answer && !this.#asking.isBusy && !this.#correcting.isBusy;
    if (!isIdle()) return;
    try {
      // Only a model's own status has the fingerprint of its weights.
      const { fingerprint, position, memory, classes } = await callModel(model.name, "GET", "");
      const stamp = JSON.stringify([fingerprint, position, memory, classes], exactly);
      if (stamp === this.#stamp || !isIdle()) return;
      this.#stamp = stamp;
      const before = this.#answer.y;
      await this.#predict(model);
      if (isIdle() && !isSameAnswer(model, before, this.#answer.y)) this.#correcting.clear();
    } catch {
      this.#stamp = null; // the next poll tries again, and the page reports a lost server
    }
  }

  async #predict(model) {
    const turn = ++this.#asked;
    const [answer] = await predict(model, { x: this.#x }, this.#query);
    if (turn !== this.#asked) return;
    this.#answer = answer;
    // Several labels are mended by editing them, so the box follows the answer until it is touched.
    const text = hasSets(model) ? typed(answer.y) : "";
    if (!this.#right?.isTouched) this.#right = new AnswerField(answer.y, text);
    redraw();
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
      this.#query = this.#readQuery(model);
      if (this.#right) this.#right.isTouched = false;
      await this.#predict(model);
    } catch (error) {
      this.#asked++;
      this.#answer = null;
      throw error;
    }
    this.#correcting.clear();
    this.#mending.clear();
  }

  #readQuery(model) {
    const query = { top: hasSets(model) ? 8 : 5, explain: 5, reasons: 5 };
    if (this.#precision) query.precision = this.#precision;
    if (hasClasses(model)) return query;
    const levels = this.#levels.split(/[,;\s]+/).filter(Boolean).map(Number);
    if (!levels.every((level) => level >= 0.005 && level <= 0.995)) {
      throw new Error("Quantiles are levels from 0.005 to 0.995, such as 0.1, 0.5, 0.9.");
    }
    return { ...query, quantiles: levels.join() };
  }

  #drawOptions(model) {
    if (!hasClasses(model)) {
      const oninput = ({ target }) => void (this.#levels = target.value);
      return field("Quantiles", h("input", { value: this.#levels, oninput }));
    }
    const onchange = ({ target }) => {
      this.#precision = target.value;
      if (this.#answer) this.ask(model);
    };
    const option = (value) => h("option", { value }, value ? percent(value) : "Always answer");
    return classifies(model) && field("Wanted precision",
      h("select", { value: this.#precision, onchange }, PRECISIONS.map(option)));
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
      const { before, after } = await correct(model, { x: this.#x }, read());
      await this.#predict(model);
      poll({ afresh: true });
      const [was, is] = [before, after].map((y) => spoken(model, y));
      return was === is
        ? `The correction is stored. The model still answers ${is}.`
        : `The model now answers ${is}, where it answered ${was}.`;
    }, "Correcting…");
  }

  /** After a dialog about one of the similar exemplars. */
  async #mended(model, done) {
    if (!done) return;
    this.#correcting.clear();
    await this.#mending.run(async () => {
      await Promise.all([this.#predict(model), poll({ afresh: true })]);
      return done;
    });
    catchFocus();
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
              mayManage() && model.memory.size > 0 && borrow),
            h("div.options", this.#drawOptions(model))),
          this.#asking.draw()),
        panel("Answer", null,
          h(isStale ? "div.answer.stale" : "div.answer", { "aria-live": "polite" },
            answer ? this.#drawAnswer(model, answer) : note("The answer will appear here.")),
          answer && this.#drawCorrection(model))),
      answer && h(isStale ? "div.grid.stale" : "div.grid", { "data-key": "why" },
        reasons(model, answer),
        answer.quantiles && quantiles(model, answer)),
      answer?.similar && this.#drawSimilar(model, answer.similar),
    ];
  }

  #drawAnswer(model, answer) {
    const choose = (y) => {
      if (!mayTeach() || this.#input.isEdited) return null;
      const verb = !hasSets(model) ? "Teach" : answer.y.includes(y) ? "Remove" : "Add";
      const right = hasSets(model) ? toggled(answer.y, y) : y;
      return button(verb, () => this.#correct(model, () => right), {
        kind: "small",
        label: hasSets(model) ? `${verb} ${y}` : `Teach ${y} as the right answer`,
        off: this.#correcting.isBusy,
      });
    };
    return [
      abstention(answer, this.#query.precision),
      hasClasses(model) ? probabilities(answer, choose) : intervals(answer),
      novelty(answer),
    ];
  }

  #drawCorrection(model) {
    if (!mayTeach()) return note("A read-only key cannot correct an answer.");
    if (this.#input.isEdited) return note("The input has changed. Predict again.");
    return h("div.correction",
      form(() => this.#correct(model, () => this.#right.read(model)),
        h("div.inline",
          this.#right.draw(model),
          button("Correct", null, { off: this.#correcting.isBusy }))),
      this.#correcting.draw());
  }

  #drawSimilar(model, exemplars) {
    const rows = exemplars.map((each) =>
      row(each.position,
        exemplarInput(each),
        exemplarAnswer(model, each),
        h("span.about", `${percent(each.similarity)} alike`),
        exemplarActions(model, each, (done) => this.#mended(model, done))));
    return panel("Similar exemplars", "The nearest in the memory.",
      this.#mending.draw(),
      rows.length
        ? table(["Input", "Answer", ">Similarity", ">Actions"], rows, "rows")
        : note("The memory is empty."));
  }
}

const anyOf = (items) => items[Math.floor(Math.random() * items.length)];
