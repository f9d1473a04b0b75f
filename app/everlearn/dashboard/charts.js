// SVG charts. Places are percentages, so a chart fits any width without being measured.

import { h, redraw } from "./dom.js";

const OUTLYING = 10; // times a curve's lower quartile

const at = (share) => `${(100 * share).toFixed(2)}%`;
const cursors = new Map(); // by chart title: how far along it the reader is pointing, from 0 to 1

/** Parts laid end to end, each as [kind, share of the whole]. */
export function bar(...parts) {
  let end = 0;
  const rectangles = parts.map(([kind, share]) => {
    end += share;
    return h(`rect.${kind}`, { x: at(end - share), width: at(share), height: "100%" });
  });
  return h("svg.bar", { "aria-hidden": "true" }, rectangles);
}

/** One thin column for each item, as [height, height with what was lost], from 0 to 1. */
export function columns(title, items) {
  const [step, width] = [1 / items.length, at(0.8 / items.length)];
  const column = (kind, height, place) =>
    h(`rect.${kind}`, { x: at(place * step), y: at(1 - height), width, height: at(height) });
  return h("svg.columns", { role: "img", "aria-label": title },
    items.map(([now, best], place) => [column("lost", best, place), column("main", now, place)]));
}

/** Entries are [kind, name, value]. */
export const legend = (...entries) =>
  h("div.legend", entries.map(([kind, name, value]) =>
    h("span.entry", h(`span.swatch.${kind}`), name, value !== undefined && h("b", value))));

/**
 * Curves through `points`, whose values can be read by pointing or with the arrow keys.
 * `x` is {of, ticks, range, tick, describe}, `y` is {top, least, tick, describe}, and each series
 * is {kind, name, of}. Ranges and ticks that are left out are fitted. A null leaves a gap.
 * `resting` is the index of the point that is read out while nobody points.
 */
export function lineChart({ title, points, series, x, y, resting = points.length - 1 }) {
  const [left, right] = x.range ?? [0, x.of(points.at(-1))];
  const peaks = points.map((point) => Math.max(...series.map(({ of }) => of(point))));
  const highest = y.top ?? (Math.max(y.least ?? 0, ...withoutOutliers(peaks)) || 1);
  const yTicks = y.top ? [0, 0.25, 0.5, 0.75, 1].map((part) => part * y.top) : ticks(highest);
  const across = (value) => (value - left) / (right - left);
  const down = (value) => Math.max(0, 1 - value / yTicks.at(-1));
  const peak = Math.max(...peaks);
  const isCut = !y.top && peak > yTicks.at(-1);
  const places = points.map((point) => across(x.of(point)));
  const shown = cursors.has(title) ? nearest(places, cursors.get(title)) : resting;

  function curve({ kind, of }) {
    const steps = points.map((point, index) => {
      if (of(point) === null) return "";
      const place = `${places[index].toFixed(4)} ${down(of(point)).toFixed(4)}`;
      return index && of(points[index - 1]) !== null ? `L${place}` : `M${place}h0`;
    });
    return h(`path.${kind}`, { d: steps.join("") });
  }

  const plot = h("svg.plot",
    { role: "img", "aria-label": title, tabindex: 0, ...pointing(title, places, shown) },
    yTicks.map((value) => [
      h("line.rule", { x2: "100%", y1: at(down(value)), y2: at(down(value)) }),
      h("text.up", { x: -8, y: at(down(value)) }, y.tick(value)),
    ]),
    (x.ticks ?? ticks(right).filter((value) => value <= right)).map((value) =>
      h("text.along", { x: at(across(value)), y: "100%", dy: 18 }, x.tick(value))),
    h("svg.curves", { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" },
      series.map(curve).reverse()),
    cursors.has(title) &&
      h("line.cursor", { x1: at(places[shown]), x2: at(places[shown]), y2: "100%" }));
  const readings = series.map(({ kind, name, of }) => [kind, name, y.describe(of(points[shown]))]);
  return h("figure.chart",
    legend(...readings),
    h("div.frame", plot),
    h("figcaption.about",
      isCut && h("span.cut", `Cut off at the top; it reaches ${y.describe(peak)}.`),
      x.describe(x.of(points[shown]))));
}

/** Judged by the lower quartile, since one wild row can inflate over half of a curve's points. */
function withoutOutliers(values) {
  const sorted = values.filter((value) => value > 0).sort((a, b) => a - b);
  const quartile = sorted[Math.floor((sorted.length - 1) / 4)];
  return sorted.filter((value) => value <= OUTLYING * quartile);
}

function pointing(title, places, shown) {
  function move(place) {
    if (place === undefined) cursors.delete(title);
    else cursors.set(title, place);
    redraw();
  }
  function follow(event) {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    move((event.clientX - left) / width);
  }
  function onkeydown(event) {
    const last = places.length - 1;
    const target = { ArrowLeft: shown - 1, ArrowRight: shown + 1, Home: 0, End: last }[event.key];
    if (!(target in places)) return;
    event.preventDefault();
    move(places[target]);
  }
  const leave = () => move();
  const pointer = { onpointermove: follow, onpointerdown: follow, onpointerleave: leave };
  return { ...pointer, onkeydown, onblur: leave };
}

function nearest(places, place) {
  const distances = places.map((each) => Math.abs(each - place));
  return distances.indexOf(Math.min(...distances));
}

/** Round numbers, from zero to the first that is not below `highest`. */
function ticks(highest) {
  const unit = 10 ** Math.floor(Math.log10(highest / 5));
  const step = unit * [1, 2, 5, 10].find((multiple) => 5 * multiple * unit >= highest * 0.999999);
  return Array.from({ length: Math.ceil(highest / step) + 1 }, (_, index) => index * step);
}
