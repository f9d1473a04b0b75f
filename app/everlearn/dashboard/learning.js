// The Learning tab: how well a model does, what it has forgotten, and how fast it goes.

import { bar } from "./charts.js";
import { measureOf, qualityCurve, trafficCurve } from "./curves.js";
import { h } from "./dom.js";
import { forgettingChart, keptTile } from "./forgetting.js";
import { amount, count, finePercent, percent } from "./format.js";
import { learnedTile, recentTile } from "./overview.js";
import { firstFew, label, note, panel, table, tile, withQuality } from "./parts.js";
import { rareClass } from "./rare.js";
import { servingPanel } from "./serving.js";
import { classifies, hasClasses, hasSets } from "./values.js";

const FIGURES = [
  ["accuracy", "Accuracy", finePercent],
  ["baseline_accuracy", "Baseline's accuracy", finePercent],
  ["balanced_accuracy", "Balanced accuracy", finePercent],
  ["precision", "Precision", finePercent],
  ["recall", "Recall", finePercent],
  ["f1", "F1", finePercent],
  ["baseline_f1", "Baseline's F1", finePercent],
  ["log_loss", "Log loss", amount],
  ["baseline_log_loss", "Baseline's log loss", amount],
  ["absolute_error", "Mean error", amount],
  ["baseline_absolute_error", "Baseline's mean error", amount],
  ["relative_error", "Relative error", finePercent],
  ["r2", "R²", amount],
  ["interval_coverage", "Within the 90% interval", finePercent],
  ["count", "Answers scored", count],
];

const figuresIn = (totals) => FIGURES.filter(([figure]) => figure in totals);

export class Learning {
  draw(model) {
    const { baseline } = measureOf(model);
    return withQuality(model, (quality) => [
      h("dl.tiles.panel",
        hasClasses(model) && keptTile(model, quality),
        recentTile(model),
        learnedTile(model),
        tile("In memory", count(model.memory.size), `of ${count(model.memory.capacity)}`)),
      h("div.grid",
        panel("Quality",
          `Recent answers, given before learning. The baseline says ${baseline}.`,
          qualityCurve(model, quality)),
        hasClasses(model)
          ? panel("Forgetting", "Each exemplar tests the network that never learned from it.",
            forgettingChart(model, quality, 8))
          : figures(model, quality),
        quality.serving && servingPanel(model),
        quality.outputs?.length > 1 && outputs(model, quality),
        hasSets(model) && [figures(model, quality), byLabel(model, quality)],
        quality.rare_class && rareClass(model, quality.rare_class),
        panel("Throughput", null, trafficCurve(model, "rate", "Learned a second")),
        panel("Backlog", null, trafficCurve(model, "backlog", "Stored, not yet learned")),
        classifies(model) &&
          [figures(model, quality), thresholds(quality), confusions(model, quality)],
        quality.units && units(model, quality)),
    ]);
  }
}

function figures(model, { recent = {}, all_time = {} }) {
  const rows = figuresIn(recent).map(([figure, name, format]) =>
    [
      hasSets(model) && figure === "accuracy" ? "Whole set right" : name,
      format(recent[figure]),
      format(all_time[figure]),
    ]);
  return panel("Figures", "Every exemplar is answered before it is learned.",
    table(["Figure", ">Recent", ">All time"], rows));
}

function byLabel(model, { classes = [] }) {
  const draw = (shown) => table(["Label", ">Seen", ">Precision", ">Recall", ">F1"],
    shown.map(({ y, seen, precision, recall, f1 }) =>
      [label(y), count(seen), ...[precision, recall, f1].map(percent)]));
  return panel("Labels", "Over all time, the commonest first.",
    firstFew(`labels ${model.name}`, classes.toSorted((a, b) => b.seen - a.seen), 8, draw));
}

function thresholds(quality) {
  const rows = quality.thresholds.recent
    .filter(({ confidence }) => ![0.6, 0.8].includes(confidence))
    .map(({ confidence, answered, precision }) => [
      confidence ? `${percent(confidence)} or more` : "Any",
      finePercent(answered),
      finePercent(precision),
    ]);
  const rowsUsed = quality.thresholds_from.recent === "held_out" ? "held-out" : "recent";
  return panel("Confidence",
    `What acting only on the surer answers would give, judged on ${rowsUsed} exemplars.`,
    table(["Confidence", ">Answered", ">Right"], rows));
}

function confusions(model, quality) {
  const draw = (shown) => table(["Right answer", "Model said", ">Times"],
    shown.map((each) => [label(each.y), label(each.predicted), count(each.count)]));
  return panel("Confusions", "The commonest mistakes of all time.",
    quality.confusions.length
      ? firstFew(`confusions ${model.name}`, quality.confusions, 5, draw)
      : note("None so far."));
}

function outputs(model, quality) {
  const names = ["Output", ">Error", ">Baseline's", ">R²", ">In interval", ">All-time error"];
  const draw = (shown) => table(names, shown.map(({ recent, absolute_error }, index) => [
    count(index + 1),
    ...[recent.absolute_error, recent.baseline_absolute_error, recent.r2].map(amount),
    percent(recent.interval_coverage),
    amount(absolute_error),
  ]));
  return panel("Outputs", "Each output's recent figures, beside its mean error of all time.",
    h("div.wide", { tabindex: 0 }, firstFew(`outputs ${model.name}`, quality.outputs, 6, draw)));
}

function units(model, quality) {
  const rows = quality.units.map(({ width, dead, saturated }, index) => {
    const working = width - dead - saturated;
    const share = bar(["main", working / width], ["lost", 1 - working / width]);
    const health = h("div.beside", share, `${count(working)} of ${count(width)}`);
    return [`${index + 1}`, health, ...[dead, saturated].map(count)];
  });
  return panel("Unit health", "Dead and saturated hidden units have stopped learning.",
    rows.length && model.memory.size
      ? table(["Layer", "Working", ">Dead", ">Saturated"], rows)
      : note("Units are tested on the memory, which is empty."),
    model.discarded_steps > 0 &&
      note(`Training steps discarded as not finite: ${count(model.discarded_steps)}.`));
}
