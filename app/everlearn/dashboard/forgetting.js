// Each class's accuracy on its held-out exemplars, now against its best.

import { bar, columns, legend } from "./charts.js";
import { h } from "./dom.js";
import { count, counted, percent, sum } from "./format.js";
import { firstFew, label, note, tile } from "./parts.js";
import { hasSets } from "./values.js";

const LEAST_SLIP = 0.1;

const isMeasured = ({ forgetting }) => forgetting.now !== null;
const loss = ({ forgetting }) => (forgetting.now === null ? -1 : forgetting.best - forgetting.now);
// The loss that chance could explain: on n exemplars, two standard errors are at most 1 / √n.
const chance = ({ forgetting }) => Math.max(LEAST_SLIP, 1 / Math.sqrt(forgetting.held_out));
const hasSlipped = (each) => each.lost || loss(each) > chance(each);
const worstFirst = (a, b) => hasSlipped(b) - hasSlipped(a) || loss(b) - loss(a);

/** Among several labels, what is tested is whether a row that has one is given it. */
const figureOf = (model) => (hasSets(model) ? "Recall" : "Accuracy");

export function keptTile(model, { classes }) {
  const name = hasSets(model) ? "Mean label recall" : "Mean class accuracy";
  const measured = classes.filter(isMeasured);
  if (!measured.length) return tile(name, "–", "too few held out to tell");
  const mean = sum(measured.map(({ forgetting }) => forgetting.now)) / measured.length;
  const lost = classes.filter((each) => each.lost).length;
  const slipped = measured.filter(hasSlipped).length - lost;
  const scope = measured.length < classes.length &&
    `on ${count(measured.length)} of ${counted(classes.length, "class", "classes")}`;
  const some = (number, fate) => number && `${counted(number, "class", "classes")} ${fate}`;
  const verdict = [some(lost, "lost"), some(slipped, "slipped")].filter(Boolean).join(", ") ||
    "no class slipped";
  return tile(name,
    h(lost || slipped ? "span.slipped" : "span", percent(mean)),
    scope ? `${scope}; ${verdict}` : verdict);
}

/** Up to `few` classes stand in order of arrival; with more, the worst come first. */
export function forgettingChart(model, { classes }, few) {
  if (!classes.length) return note("There are no classes yet.");
  const ordered = classes.length > few ? classes.toSorted(worstFirst) : classes;
  const heights = ordered.filter(isMeasured).map(({ forgetting: { now, best } }) => [now, best]);
  const unmeasured = classes.filter((each) => !isMeasured(each));
  const name = figureOf(model);
  const draw = (shown) => h("ul.bars", { "aria-label": `${name} by class` }, shown.map(classBar));
  return h("div.forgetting",
    heights.length > 0 && legend(["main", `${name} now`], ["lost", "Lost since its best"]),
    heights.length > few && columns("Every measured class, the most forgotten first", heights),
    firstFew(`forgetting ${model.name}`, ordered, few, draw),
    unmeasured.length > 0 &&
      note(`No figure for ${counted(unmeasured.length, "class", "classes")}. `,
        unmeasured[0].forgetting.note));
}

function classBar(each) {
  const { now, best, held_out } = each.forgetting;
  if (now === null) {
    return h("li", label(each.y), h("span.unknown", `too few to tell (${held_out} held out)`));
  }
  return h("li", { title: each.forgetting.note ?? `On ${counted(held_out, "held-out exemplar")}` },
    h("span", label(each.y), each.lost && [" ", h("span.badge.warn", "lost")]),
    bar(["main", now], ["lost", best - now]),
    h(hasSlipped(each) ? "b.slipped" : "b", percent(now)),
    h("span.about", `best ${percent(best)}`));
}
