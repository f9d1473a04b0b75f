// Rows for a person to judge. A decision moves on at once, and is saved behind it, in order.

import { callExemplar, callModel, correct, predict } from "./api.js";
import { redraw } from "./dom.js";
import { nameOf } from "./exemplar.js";
import { poll } from "./feed.js";
import { isSameAnswer } from "./values.js";

const BATCH = 10; // few, since each label changes which rows are worth the next
const LOW = 3;
const MOST = 1000; // the server's limit
const REMEMBERED = 50;

/** Predictions that have no label. */
export const UNLABELLED = {
  async read(model, limit) {
    const { rows, waiting } = await callModel(model.name, "GET", "review", { query: { limit } });
    return { rows: rows.map((row) => ({ ...row, proposed: row.y })), waiting };
  },

  /** A label scores the model's answer, and only a correction is sure to change it. */
  async save(model, row, y) {
    const request = { query: { wait: "learned" }, body: { id: row.id, y } };
    const { missing, retired } = await callModel(model.name, "POST", "labels", request);
    if (missing.length) throw new Error("The server no longer holds it.");
    const isOverruled = !isSameAnswer(model, y, row.proposed) || row.saved !== undefined;
    if (retired?.length || (isOverruled && !model.outputs)) await correct(model, { id: row.id }, y);
  },
};

/** Exemplars whose labels look wrong. Saving one with its own label vouches for it. */
export const SUSPECTS = {
  async read(model, limit) {
    const query = { suspect: true, limit };
    const { exemplars } = await callModel(model.name, "GET", "exemplars", { query });
    const inputs = model.outputs ? [] : exemplars.map(({ x }) => ({ x }));
    const answers = inputs.length ? await predict(model, inputs, { top: 5 }) : [];
    const rows = exemplars.map((each, n) =>
      ({ ...each, proposed: each.suggestion, probabilities: answers[n]?.probabilities ?? [] }));
    return { rows };
  },

  save: (model, row, y) => callExemplar(model.name, "PATCH", row, { y }),
};

export class Queue {
  /** The first is on show. Null until they are read. */
  rows = null;
  /** How many the server ranked, less those labelled since. */
  waiting;
  /** Rows that were labelled or skipped, newest first. */
  passed = [];
  skipped = new Set();
  labelled = 0;
  problem = null;
  #jobs = Promise.resolve();
  #unsaved = new Set();
  #reads = 0;

  constructor(source) {
    this.source = source;
  }

  get isBusy() {
    return this.#reads > 0 || this.#unsaved.size > 0;
  }

  get isSaving() {
    return this.#unsaved.size > 0;
  }

  /** Unless `afresh`, the row on show stays as it is, since a key may be on its way down. */
  read(model, { afresh = false } = {}) {
    this.#reads++;
    this.#then(async () => {
      const limit = Math.min(MOST, BATCH + this.skipped.size + this.#unsaved.size);
      try {
        const { rows, waiting } = await this.source.read(model, limit);
        const stays = (row, n) => !afresh && (n === 0 || row.isRecalled);
        const kept = (this.rows ?? []).filter(stays);
        const taken = new Set([...kept, ...this.#unsaved].map(nameOf));
        const isNew = (row) => !taken.has(nameOf(row)) && !this.skipped.has(nameOf(row));
        [this.rows, this.waiting, this.problem] = [[...kept, ...rows.filter(isNew)], waiting, null];
      } catch (problem) {
        this.problem = problem;
      }
      this.#reads--;
    });
  }

  decide(model, y) {
    const decision = this.#pass(model, { y, state: "saving" }, async () => {
      const { row } = decision;
      try {
        await this.source.save(model, row, y);
        if (row.saved === undefined) {
          this.labelled++;
          if (this.waiting) this.waiting--;
        }
        [row.saved, decision.state] = [y, "saved"];
        poll();
      } catch (problem) {
        decision.state = problem.status === 202 ? "stored" : "failed";
        decision.fault = problem.message;
      }
      this.#unsaved.delete(row);
    });
  }

  skip(model) {
    if (this.rows[0].saved === undefined) this.skipped.add(nameOf(this.rows[0]));
    this.#pass(model, { state: "skipped" });
  }

  /** The row on show is gone from the server. */
  drop(model, row) {
    this.rows = this.rows.filter((each) => nameOf(each) !== nameOf(row));
    this.read(model);
  }

  /** Show a row that was passed again, so that its answer can be changed. */
  recall(decision) {
    const { row } = decision;
    this.passed = this.passed.filter((each) => each !== decision);
    this.skipped.delete(nameOf(row));
    row.isRecalled = true;
    this.rows = [row, ...this.rows.filter((each) => nameOf(each) !== nameOf(row))];
  }

  #pass(model, decision, save) {
    decision.row = this.rows.shift();
    // What failed stays listed until it is dealt with.
    const earlier = this.passed.filter(({ state }, n) => n < REMEMBERED || state === "failed");
    this.passed = [decision, ...earlier];
    if (save) {
      this.#unsaved.add(decision.row);
      this.#then(save);
    }
    if (this.rows.length <= LOW && !this.#reads) this.read(model);
    return decision;
  }

  #then(job) {
    this.#jobs = this.#jobs.then(job).then(redraw);
    redraw();
  }
}
