// One row under review, with its likeliest answers a key away.

import { bar } from "./charts.js";
import { h, redraw } from "./dom.js";
import { nameOf, wholeInput } from "./exemplar.js";
import { chance } from "./format.js";
import { AnswerField } from "./inputs.js";
import { button, form, label, note, notice } from "./parts.js";
import { keyButton, keyCap } from "./shortcuts.js";
import { classifies, isSameAnswer, spoken } from "./values.js";

export class Card {
  #fault = null;
  #other;

  constructor(row) {
    this.row = row;
    this.#other = new AnswerField(row.proposed);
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
        h("div.choices", this.#choices(model, decide)),
        this.#drawOther(model, decide),
        this.#fault && notice("bad", this.#fault)),
      h("div.actions",
        held !== undefined && keyButton("K", "Keep its label", () => decide(held)),
        keyButton("T /", "Type", type),
        actions));
  }

  #choices(model, decide) {
    const { proposed, probabilities, position } = this.row;
    const others = probabilities.filter(({ y }) => !isSameAnswer(y, proposed));
    const first = probabilities.find(({ y }) => isSameAnswer(y, proposed)) ?? { y: proposed };
    // The model has learned a suspect's label, so its probabilities would only echo that.
    return [first, ...others].map(({ y, p }, n) =>
      choice(n ? `${n + 1}` : "1 Enter", classifies(model) ? y : spoken(model, y),
        position ? undefined : p, () => decide(y), n === 0));
  }

  #drawOther(model, decide) {
    const submit = () => {
      try {
        decide(this.#other.read(model));
      } catch (error) {
        this.#fault = error.message;
        redraw();
      }
    };
    const onkeydown = ({ key, target }) => {
      if (key === "Escape") target.closest(".review").focus();
    };
    return form(submit,
      h("div.inline", { onkeydown }, this.#other.draw(model, "Another answer"), button("Save")));
  }
}

const choice = (keys, y, p, onclick, isChosen) =>
  h(isChosen ? "button.choice.chosen" : "button.choice",
    { type: "button", "aria-keyshortcuts": keys, onclick },
    keyCap(keys.split(" ")[0]),
    label(y),
    p !== undefined && [bar(["main", p]), h("span.about", chance(p))]);
