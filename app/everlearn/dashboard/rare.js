// How well a classifier's probabilities single out its rarest class, which accuracy cannot show.

import { lineChart } from "./charts.js";
import { h } from "./dom.js";
import { amount, count, counted, percent, smallPercent } from "./format.js";
import { panel, table, tile } from "./parts.js";
import { spoken } from "./values.js";

export function rareClass(model, rare) {
  const name = spoken(model, rare.y);
  const area = (value) => value.toFixed(3);
  const bands = rare.calibration.map((band) => [
    `${smallPercent(band.from)} to ${smallPercent(band.to)}`,
    count(band.count),
    smallPercent(band.predicted),
    smallPercent(band.observed),
  ]);
  return [
    panel("Rarest class",
      `${name} is ${smallPercent(rare.rate)} of rows. Estimated on positions ${count(rare.from)} ` +
        `to ${count(rare.to)}, with ${counted(rare.positives, "positive")}.`,
      h("dl.tiles",
        tile("ROC area", area(rare.roc_area), "chance 0.500"),
        tile("Precision-recall area", area(rare.precision_recall_area), `chance ${area(rare.rate)}`)),
      thresholdCurve(rare)),
    panel("Calibration", `How often rows were ${name}, by the probability that they were given.`,
      table(["Probability", ">Rows", ">Predicted", ">Observed"], bands)),
  ];
}

/** On a logarithmic scale, since a rare class is worth flagging at a low probability. */
function thresholdCurve({ thresholds, rate }) {
  const points = thresholds.filter(({ p }) => p > 0);
  const probability = (power) => amount(10 ** power);
  return lineChart({
    title: "Recall, precision and the share flagged, by threshold",
    points,
    resting: Math.max(0, points.findLastIndex(({ p }) => p <= rate)),
    series: [
      { kind: "main", name: "Recall", of: (point) => point.recall },
      { kind: "lost", name: "Precision", of: (point) => point.precision },
      { kind: "baseline", name: "Flagged", of: (point) => point.flagged },
    ],
    x: {
      of: ({ p }) => Math.log10(p),
      range: [-4, 0],
      ticks: [-4, -3, -2, -1, 0],
      tick: probability,
      describe: (power) => `flagging from a probability of ${probability(power)}`,
    },
    y: { top: 1, tick: percent, describe: smallPercent },
  });
}
