// The plots of calls, their latency, and their waits for the limiter.

/** @import { Sample } from "./metrics.js" */
/** @import { Status } from "./types.js" */

import { byId, moduleSelect } from "./dom.js";
import { duration, rate } from "./format.js";
import { growth, quantile, readMetrics, total } from "./metrics.js";
import { plot, WINDOW_S } from "./plot.js";

/** A longer gap between two readings says too little of when its calls were made. */
const MAX_INTERVAL_S = 10;

const select = byId("traffic-module", HTMLSelectElement);
const setModules = moduleSelect(select, true);
const drawCalls = plot(byId("plot-calls", HTMLElement), "Calls", ["all", "failed"], rate);
const drawLatency = plot(byId("plot-latency", HTMLElement), "Latency", ["p50", "p99"], duration);
const drawWaits = plot(byId("plot-waits", HTMLElement), "Limiter waits", ["p50", "p99"], duration);

/** @type {{ at: number, status: Status, samples: Map<string, Sample> } | undefined} */
let last;
/** @type {{ at: number, seconds: number, grown?: Sample[] }[]} */
let intervals = [];

/**
 * @param {Status} status
 * @param {string} metrics
 */
export function showTraffic(status, metrics) {
  const [at, samples] = [performance.now() / 1000, readMetrics(metrics)];
  if (last) {
    const seconds = at - last.at;
    const isSameHost =
      status.pid === last.status.pid && status.uptimeSeconds >= last.status.uptimeSeconds;
    const isKnown = isSameHost && seconds <= MAX_INTERVAL_S;
    intervals.push({ at, seconds, grown: isKnown ? growth(last.samples, samples) : undefined });
  }
  intervals = intervals.filter((interval) => at - interval.at <= WINDOW_S);
  last = { at, status, samples };
  setModules(status.modules.map(({ name }) => name));
  draw();
}

/** @typedef {(named: (name: string) => Sample[], seconds: number) => (number | undefined)[]} Measure */

/** @param {Measure} measure */
const points = (measure) =>
  intervals.map(({ at, seconds, grown }) => {
    const selected = grown?.filter(({ labels }) => [labels.module, ""].includes(select.value));
    const values =
      selected && measure((name) => selected.filter((sample) => sample.name === name), seconds);
    return { age: (last?.at ?? at) - at, values: values ?? [] };
  });

/** @type {Measure} */
function rates(named, seconds) {
  const all = named("lf_calls_total");
  const failed = all.filter(({ labels }) => labels.outcome !== "ok");
  return [total(all) / seconds, total(failed) / seconds];
}

/** @type {(histogram: string) => Measure} */
const percentiles = (histogram) => (named) =>
  [0.5, 0.99].map((share) =>
    quantile(share, named(`${histogram}_bucket`), total(named(`${histogram}_sum`))),
  );

function draw() {
  drawCalls(points(rates));
  drawLatency(points(percentiles("lf_call_duration_seconds")));
  drawWaits(points(percentiles("lf_limiter_wait_seconds")));
}

select.addEventListener("change", draw);
