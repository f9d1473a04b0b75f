// A tab that lists something of a model's, keeps the list current, and says how changes went.

import { callModel } from "./api.js";
import { catchFocus } from "./dialog.js";
import { redraw } from "./dom.js";
import { poll } from "./feed.js";
import { Activity, note } from "./parts.js";

export class Listing {
  activity = new Activity();
  /** Null until they are read. */
  items = null;
  #problem = null;
  #reads = 0; // so that a list which comes late does not replace a newer one
  #shown = 0;

  /** The `route` is also the key that its answer has the list under. */
  constructor(route) {
    this.route = route;
  }

  open(model) {
    return this.polled(model);
  }

  async polled(model) {
    const turn = ++this.#reads;
    const answer = await callModel(model.name, "GET", this.route).catch((problem) => ({ problem }));
    if (turn < this.#shown) return;
    [this.#shown, this.#problem] = [turn, answer.problem];
    this.items = answer[this.route] ?? this.items;
    redraw();
  }

  /** `work` gives the words that announce its change, if it made one. */
  async change(model, work) {
    await this.activity.run(async () => {
      const done = await work();
      if (done) await Promise.all([this.polled(model), poll({ afresh: true })]);
      return done;
    });
    catchFocus();
  }

  drawItems(draw) {
    if (this.#problem?.status) return note(this.#problem.message);
    if (!this.items) return note("Loading…");
    return this.items.length ? draw(this.items) : note(`There are no ${this.route} yet.`);
  }
}
