// The Memory tab: what a model holds, in sum and one by one.

import { bar, legend } from "./charts.js";
import { classTable, closedList } from "./classes.js";
import { h } from "./dom.js";
import { Exemplars } from "./exemplars.js";
import { count } from "./format.js";
import { note, panel, withQuality } from "./parts.js";
import { mayManage } from "./role.js";

export class Memory {
  constructor(tryInput) {
    this.exemplars = new Exemplars(tryInput);
  }

  open(model) {
    if (mayManage()) this.exemplars.load(model);
  }

  draw(model) {
    const { size, capacity } = model.memory;
    if (!capacity) return note("This model's capacity is 0, so it keeps no exemplars.");
    const changed = (done) => this.exemplars.announce(model, done, { y: "", cursors: [""] });
    return [
      panel("What the memory holds", `${count(size)} of ${count(capacity)} places are taken.`,
        withQuality(model, ({ memory, classes }) => [
          memory && fill(memory),
          classes?.length > 0 && classTable(model, classes, changed),
        ]),
        (model.spec.classes ?? model.classes).length > 0 && closedList(model, changed)),
      mayManage()
        ? this.exemplars.draw(model)
        : panel("Exemplars", null, note("This key cannot see exemplars.")),
    ];
  }
}

function fill({ size, capacity, dormant }) {
  const parts = [
    ["main", "For replay", size - dormant],
    ["lost", "Retired", dormant],
  ];
  return h("div.fill",
    bar(...parts.map(([kind, , rows]) => [kind, rows / (capacity || 1)])),
    legend(...parts.map(([kind, name, rows]) => [kind, name, count(rows)])));
}
