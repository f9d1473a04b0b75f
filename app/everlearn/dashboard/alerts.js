// What is wrong with a model, in the server's words, and where on the page it is put right.

import { h } from "./dom.js";
import { backlog } from "./feed.js";
import { count, moment } from "./format.js";
import { firstFew, link, note, notice } from "./parts.js";
import { undismissed } from "./set-aside.js";

/** The gravest first. */
const TITLES = {
  fault: "Fault",
  "set-aside": "Set aside",
  contradiction: "Contradiction",
  class: "Class",
  quality: "Quality",
  fields: "Fields",
  inputs: "Inputs",
};
const LINKS = {
  snapshots: "See its snapshots",
  memory: "See its classes",
  uploads: "See its uploads",
};
const ON_A_CARD = 2;

/** The tabs on which an alert's advice can be followed. */
function tabsFor({ kind, subject }) {
  if (kind === "fault") return ["snapshots"];
  if (kind === "class") return subject.startsWith("case of ") ? ["memory"] : ["memory", "uploads"];
  const isAboutInputs = kind === "fields" || kind === "inputs";
  return isAboutInputs && !subject.startsWith("taught ") ? [] : ["uploads"];
}

function alertsOf(model) {
  // A model that cannot be loaded has a fault, but may have no alert of it.
  const fault = model.fault ? [{ kind: "fault", detail: model.fault }] : [];
  const stands = ({ kind }) =>
    kind === "set-aside" ? undismissed(model).length > 0 : kind !== "fault";
  return [...fault, ...model.alerts.filter(stands)];
}

export const needsAttention = (model) => alertsOf(model).length > 0;

export function gravestFirst(models) {
  const rank = (model) => Object.keys(TITLES).indexOf(alertsOf(model)[0].kind);
  return models.toSorted((a, b) => rank(a) - rank(b));
}

export function stateBadge(model) {
  if (model.fault) return h("span.badge.bad", "Fault");
  if (needsAttention(model)) return h("span.badge.warn", "Needs attention");
  if (backlog(model) || model.rows_per_second) return h("span.badge.good", "Learning");
  if (!model.position.stored) return h("span.badge", "Not taught yet");
  return model.settled ? h("span.badge", "Settled") : h("span.badge.good", "Rehearsing");
}

const toneOf = ({ kind }) => (kind === "fault" ? "bad" : "warn");

/** The title in bold, and only once if the detail starts with it. */
function words({ kind, detail }) {
  const title = TITLES[kind];
  if (!detail.startsWith(`${title} `)) return h("p", h("b", `${title}: `), detail);
  return h("p", h("b", title), detail.slice(title.length));
}

/** For a card, which has room for only the gravest. */
export function briefAlerts(model) {
  const alerts = alertsOf(model);
  return alerts.length > 0 && h("div.alerts",
    alerts.slice(0, ON_A_CARD).map((alert) => h(`div.notice.${toneOf(alert)}`, words(alert))),
    alerts.length > ON_A_CARD && note(`And ${count(alerts.length - ON_A_CARD)} more.`));
}

/** For the model's own page, where set-aside entries have a banner of their own. */
export function fullAlerts(model, shownTab) {
  const alerts = alertsOf(model).filter(({ kind }) => kind !== "set-aside");
  const draw = (alert) => {
    const tabs = tabsFor(alert).filter((tab) => tab !== shownTab);
    return notice(toneOf(alert),
      words(alert),
      alert.since && h("span.about", `Since ${moment(alert.since)}`),
      h("div.actions", tabs.map((tab) =>
        h("a", { href: link(model.name, tab), "data-key": tab }, LINKS[tab]))));
  };
  return alerts.length > 0 && h("section.alerts", { "aria-label": "Alerts" },
    firstFew(`alerts ${model.name}`, alerts, 3, (shown) => shown.map(draw)));
}
