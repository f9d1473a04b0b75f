// The Review tab: work through unlabelled predictions, and suspect labels, by keyboard.

import { Card, focusCard } from "./card.js";
import { h, redraw } from "./dom.js";
import { erase, nameOf } from "./exemplar.js";
import { poll } from "./feed.js";
import { count, counted } from "./format.js";
import { Activity, button, note, notice, panel, row, rowActions, table } from "./parts.js";
import { Queue, SUSPECTS, UNLABELLED } from "./queue.js";
import { mayManage } from "./role.js";
import { keyButton } from "./shortcuts.js";
import { excerpt, isSameAnswer, spoken } from "./values.js";

const LISTED = 5;

export class Review {
  #unlabelled = new Queue(UNLABELLED);
  #suspects = new Queue(SUSPECTS);
  #queue = this.#unlabelled;
  #card = null;
  #erasing = new Activity();

  constructor() {
    addEventListener("beforeunload", (event) => {
      if (this.#unlabelled.isSaving || this.#suspects.isSaving) event.preventDefault();
    });
  }

  open(model) {
    this.#queue.read(model, { afresh: true });
    focusCard();
  }

  /** After any action the keys work again, and the next row's top is in sight. */
  #act = (action) => (...details) => {
    action(...details);
    this.#erasing.clear();
    focusCard();
    const review = document.querySelector(".review");
    if (review.getBoundingClientRect().top < 0) review.scrollIntoView();
    redraw();
  };

  async #erase(model, shown) {
    const queue = this.#queue;
    const done = await erase(model, shown);
    focusCard();
    if (!done) return;
    queue.drop(model, shown);
    this.#erasing.run(() => done);
    poll({ afresh: true });
  }

  draw(model) {
    const queue = this.#queue;
    const choose = (keys, text, chosen) =>
      keyButton(keys, text, this.#act(() => {
        this.#queue = chosen;
        chosen.read(model, { afresh: true });
      }), { kind: chosen === queue ? "keyed.current" : "keyed" });
    const tally = [
      queue.waiting > 0 && `${count(queue.waiting)} waiting`,
      queue.labelled > 0 && `${count(queue.labelled)} done`,
    ];
    return [
      h("section.panel.review", { tabindex: -1, "aria-label": "Review" },
        h("div.inline.queues",
          choose("U", "Unlabelled", this.#unlabelled),
          mayManage() && choose("W", "Look wrong", this.#suspects),
          h("span.about", tally.filter(Boolean).join(" · "))),
        queue.problem && notice("bad", queue.problem.message),
        this.#drawFailures(queue),
        this.#erasing.draw(),
        queue.rows?.length ? this.#drawCard(model, queue) : this.#drawEnd(model, queue)),
      queue.passed.length > 0 && this.#drawPassed(model, queue),
    ];
  }

  #back(queue) {
    const recall = this.#act(() => queue.recall(queue.passed[0]));
    return keyButton("ArrowLeft Z", "Back", recall, { off: !queue.passed.length });
  }

  #drawCard(model, queue) {
    const [shown] = queue.rows;
    if (this.#card?.row !== shown) this.#card = new Card(shown);
    return this.#card.draw(model, this.#act((y) => queue.decide(model, y)), [
      this.#back(queue),
      keyButton("ArrowRight S", "Skip", this.#act(() => queue.skip(model))),
      mayManage() && keyButton("E", "Erase…", () => this.#erase(model, shown)),
    ]);
  }

  #drawEnd(model, queue) {
    if (queue.isBusy || !(queue.rows || queue.problem)) return note("Loading…");
    const again = this.#act(() => {
      queue.skipped.clear();
      queue.read(model);
    });
    const [title, about] = queue === this.#suspects
      ? ["No label looks wrong", "Exemplars come here when the others contradict them."]
      : ["Nothing is waiting", "Rows come here when they are predicted with an id."];
    const { size } = queue.skipped;
    return h("div.end",
      !queue.problem && (size ? h("h2", `You skipped ${counted(size, "row")}`) : h("h2", title)),
      !queue.problem && !size && note(about),
      h("div.actions", this.#back(queue), keyButton("R", "Look again", again)));
  }

  #drawFailures(queue) {
    return queue.passed.filter(({ state }) => state === "failed").map((decision) =>
      notice("bad",
        h("p", `${nameOf(decision.row)} was not saved. ${decision.fault}`),
        button("Go back to it", this.#act(() => queue.recall(decision)), { kind: "small" })));
  }

  #drawPassed(model, queue) {
    const rows = queue.passed.slice(0, LISTED).map((decision) =>
      row(nameOf(decision.row),
        h("bdi.id", nameOf(decision.row)),
        h("bdi", excerpt(Object.values(decision.row.x).join(" · "))),
        h("bdi", outcome(model, decision)),
        rowActions(nameOf(decision.row), { Change: this.#act(() => queue.recall(decision)) })));
    return panel("Just now", null, table(["Row", "Input", "Outcome", ">Actions"], rows, "rows"));
  }
}

function outcome(model, { row: passed, y, state }) {
  if (state === "skipped") return "Skipped";
  const isKept = passed.position && isSameAnswer(model, y, passed.y);
  return {
    saving: `Saving ${spoken(model, y)}…`,
    saved: `${isKept ? "Kept" : "Labelled"} ${spoken(model, y)}`,
    stored: `Stored ${spoken(model, y)}, to be learned`,
    failed: "Not saved",
  }[state];
}
