// One row under review, with its likeliest answers a key away.

import { bar } from "./charts.js";
import { h, redraw } from "./dom.js";
import { nameOf, wholeInput } from "./exemplar.js";
import { chance } from "./format.js";
import { AnswerField } from "./inputs.js";
import { button, form, label, note, notice } from "./parts.js";
import { keyButton, keyCap } from "./shortcuts.js";
import { classifies, hasSets, isSameAnswer, spoken, toggled } from "./values.js";

const DIGITS = 9;

export const focusCard = () => document.querySelector(".review")?.focus({ preventScroll: true });

export class Card {
  #fault = null;
  #other;
  /** With several labels: those that are on, and all that have been shown. */
  #picked;
  #offered = new Set();

  constructor(row) {
    this.row = row;
    this.#other = new AnswerField(row.proposed);
    this.#picked = row.saved ?? row.proposed;
  }

  /** `decide` takes the right answer. `actions` are the buttons that move on without one. */
  draw(model, decide, actions) {
    const { row } = this;
    const isSuspect = Boolean(row.position);
    const held = row.saved ?? (isSuspect ? row.y : undefined);
    const type = () => document.querySelector(".card input").focus();
    return h("div.card",
      h("div.subject", { "aria-live": "polite" },
        h("bdi.id", nameOf(row)),
        h("blockquote", { tabindex: 0, "data-key": nameOf(row) }, wholeInput(row.x)),
        held !== undefined && h("p", `It is labelled ${spoken(model, held)}.`),
        isSuspect && note(`The other exemplars suggest ${spoken(model, row.proposed)}.`)),
      h("div.judging",
        h("div.choices", hasSets(model) ? this.#toggles() : this.#choices(model, decide)),
        this.#drawOther(model, decide),
        this.#fault && notice("bad", this.#fault)),
      h("div.actions",
        keyButton("Enter", hasSets(model) ? "Save these labels" : "Accept",
          () => decide(hasSets(model) ? this.#picked : row.proposed), { kind: "keyed.current" }),
        held !== undefined && keyButton("K", "Keep its label", () => decide(held)),
        keyButton("T /", "Type", type),
        actions));
  }

  #choices(model, decide) {
    const { proposed, probabilities, position } = this.row;
    const others = probabilities.filter(({ y }) => !isSameAnswer(model, y, proposed));
    const first = probabilities.find((each) => !others.includes(each)) ?? { y: proposed };
    // The model has learned a suspect's label, so its probabilities would only echo that.
    return [first, ...others].map(({ y, p }, n) =>
      choice(`${n + 1}`, classifies(model) ? y : spoken(model, y),
        position ? undefined : p, () => decide(y), { "data-chosen": n === 0 }));
  }

  #toggles() {
    const { probabilities, position, y: held } = this.row;
    const chances = new Map(probabilities.map(({ y, p }) => [y, p]));
    for (const y of [...chances.keys(), ...held, ...this.#picked]) this.#offered.add(y);
    return [...this.#offered].map((y, n) => {
      const toggle = () => {
        this.#picked = toggled(this.#picked, y);
        focusCard();
        redraw();
      };
      const p = position ? undefined : chances.get(y);
      const state = { "aria-pressed": `${this.#picked.includes(y)}` };
      return choice(n < DIGITS ? `${n + 1}` : "", y, p, toggle, state);
    });
  }

  #drawOther(model, decide) {
    const submit = () => {
      try {
        const y = this.#other.read(model);
        if (!hasSets(model)) return decide(y);
        this.#picked = [...new Set([...this.#picked, ...y])];
        [this.#other.text, this.#fault] = ["", null];
        focusCard();
      } catch (error) {
        this.#fault = error.message;
      }
      redraw();
    };
    const onkeydown = ({ key }) => {
      if (key === "Escape") focusCard();
    };
    const [name, action] = hasSets(model) ? ["Other labels", "Add"] : ["Another answer", "Save"];
    return form(submit,
      h("div.inline", { onkeydown }, this.#other.draw(model, name), button(action)));
  }
}

const choice = (key, y, p, onclick, state) =>
  h("button.choice", { type: "button", "aria-keyshortcuts": key, onclick, ...state },
    keyCap(key),
    label(y),
    p !== undefined && [bar(["main", p]), h("span.about", chance(p))]);
