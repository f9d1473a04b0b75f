// What the dashboard knows of the server, kept fresh while the tab is visible.

import { call, callModel, exactly } from "./api.js";
import { redraw } from "./dom.js";

const POLL_MS = 1000;
const QUALITY_MS = 15_000; // a correction changes the figures without changing the status
const GAP_SECONDS = 5; // polls further apart than this leave a gap in the traffic curves
export const TRAFFIC_SECONDS = 120;

export const feed = {
  models: null,
  problem: null,
  /** By model name: the newest quality report, or the problem that came in its place. */
  reports: new Map(),
  /** By model name: throughput and backlog, as seen at each poll. */
  traffic: new Map(),
};

let timer, wanted;
let latest = 0;

/** A deleted model's name may pass to a new one, so a name alone does not identify it. */
export const identityOf = ({ name, created_at }) => `${name} ${created_at}`;

export const backlog = ({ position }) => position.stored - position.learned;

/** `inDetail` picks the models whose quality is on show, because reading it loads them. */
export function follow(inDetail) {
  wanted = inDetail;
  document.addEventListener("visibilitychange", () => poll());
  poll();
}

/** Poll now, and then as usual. `afresh` also reads the reports that seem unchanged. */
export async function poll({ afresh = false } = {}) {
  clearTimeout(timer);
  const turn = ++latest;
  if (document.hidden) return;
  const answer = await call("GET", "models").catch((problem) => ({ problem }));
  if (turn !== latest) return;
  feed.problem = answer.problem;
  if (answer.models) {
    forgetDeleted(answer.models);
    feed.models = answer.models;
    noteTraffic();
    redraw();
    await Promise.all(wanted(feed.models).map((model) => readReport(model, afresh)));
  }
  if (answer.models) document.dispatchEvent(new Event("polled"));
  if (turn === latest && feed.problem?.status !== 401) timer = setTimeout(poll, POLL_MS);
  redraw();
}

async function readReport(model, afresh) {
  const stamp = JSON.stringify({ ...model, rows_per_second: 0 }, exactly);
  const old = feed.reports.get(model.name);
  if (!afresh && old?.stamp === stamp && Date.now() - old.time < QUALITY_MS) return;
  try {
    const quality = await callModel(model.name, "GET", "quality");
    feed.reports.set(model.name, { quality, stamp, time: Date.now() });
  } catch (problem) {
    if (problem.status !== 0) feed.reports.set(model.name, { problem });
  }
}

function noteTraffic() {
  const time = Date.now() / 1000;
  for (const model of feed.models) {
    const earlier = feed.traffic.get(model.name) ?? [];
    const kept = earlier.filter((sample) => sample.time > time - TRAFFIC_SECONDS);
    if (time - kept.at(-1)?.time > GAP_SECONDS) kept.push({ time, rate: null, backlog: null });
    kept.push({ time, rate: model.rows_per_second, backlog: backlog(model) });
    feed.traffic.set(model.name, kept);
  }
}

function forgetDeleted(models) {
  const living = new Set(models.map(identityOf));
  for (const { name } of (feed.models ?? []).filter((model) => !living.has(identityOf(model)))) {
    feed.reports.delete(name);
    feed.traffic.delete(name);
  }
}
