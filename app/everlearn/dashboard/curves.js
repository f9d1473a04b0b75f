// A model's curves over time: quality against the baseline, throughput and backlog.

import { lineChart } from "./charts.js";
import { feed, TRAFFIC_SECONDS } from "./feed.js";
import { amount, brief, compact, count, counted, finePercent, percent } from "./format.js";
import { areRecent, note } from "./parts.js";
import { classifies, hasSets } from "./values.js";

const ACCURACY = {
  figure: "accuracy",
  name: "accuracy",
  baseline: "the commonest recent class",
  y: { top: 1, tick: percent, describe: finePercent },
};
const F1 = { figure: "f1", name: "F1", baseline: "the same labels each time", y: ACCURACY.y };
const ERROR = {
  figure: "absolute_error",
  name: "error",
  baseline: "the recent mean",
  y: { tick: brief, describe: amount },
};
// A plain mean of several outputs' errors would follow only the largest.
const RELATIVE_ERROR = {
  figure: "relative_error",
  name: "relative error",
  baseline: ERROR.baseline,
  ofBaseline: (figures) => ((figures.relative_error ?? null) === null ? null : 1),
  y: { tick: percent, describe: finePercent },
};

/** The figure by which a model is judged first. `ofBaseline` finds the baseline's among figures. */
export function measureOf(model) {
  const amounts = model.outputs > 1 ? RELATIVE_ERROR : ERROR;
  const measure = classifies(model) ? ACCURACY : hasSets(model) ? F1 : amounts;
  return { ofBaseline: (figures) => figures[`baseline_${measure.figure}`] ?? null, ...measure };
}

export const headlineName = (model, figures) =>
  `${areRecent(figures) ? "Recent" : "All-time"} ${measureOf(model).name}`;

export function qualityCurve(model, { history = [], recent }) {
  if (!history.length) return note("The curve starts with the second batch of exemplars.");
  const { figure, baseline, ofBaseline, y } = measureOf(model);
  const name = headlineName(model, recent);
  // The history has no point for a last small batch, a restore or an undo.
  const now = { ...recent, position: model.position.learned };
  return lineChart({
    title: `${name} of ${model.name} against ${baseline}`,
    points: [...history.filter(({ position }) => position < now.position), now],
    series: [
      { kind: "main", name, of: (point) => point[figure] ?? null },
      { kind: "baseline", name: "Baseline", of: ofBaseline },
    ],
    x: {
      of: (point) => point.position,
      tick: (position) => (Number.isInteger(position) ? compact(position) : ""),
      describe: (position) => `after ${counted(position, "exemplar")}`,
    },
    y,
  });
}

/** `figure` is "rate" or "backlog". */
export function trafficCurve(model, figure, name) {
  const points = feed.traffic.get(model.name);
  const ago = (seconds) => (seconds ? `${count(-seconds)} s ago` : "now");
  return lineChart({
    title: name,
    points,
    series: [{ kind: "main", name, of: (sample) => sample[figure] }],
    x: {
      of: (sample) => sample.time - points.at(-1).time,
      range: [-TRAFFIC_SECONDS, 0],
      ticks: [-TRAFFIC_SECONDS, -TRAFFIC_SECONDS / 2, 0],
      tick: ago,
      describe: (seconds) => (seconds ? ago(seconds) : "live"),
    },
    y: { least: 10, tick: compact, describe: figure === "rate" ? amount : count },
  });
}
