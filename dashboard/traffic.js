// The plots of calls, their latency, and their waits for the limiter.

/** @import { Sample } from "./metrics.js" */

import { byId, moduleSelect } from "./dom.js";
import { duration, rate } from "./format.js";
import { growth, quantile, readMetrics, total } from "./metrics.js";
import { plot, WINDOW_S } from "./plot.js";

const select = byId("traffic-module", HTMLSelectElement);
const setModules = moduleSelect(select, true);
const drawCalls = plot(byId("plot-calls", HTMLElement), "Calls", ["all", "failed"], rate);
const drawLatency = plot(byId("plot-latency", HTMLElement), "Latency", ["p50", "p99"], duration);
const drawWaits = plot(byId("plot-waits", HTMLElement), "Limiter waits", ["p50", "p99"], duration);

/** @type {{ at: number, samples: Map<string, Sample> } | undefined} */
let last;
/** @type {{ at: number, seconds: number, grown: Sample[] }[]} */
let intervals = [];

/**
 * @param {string[]} modules
 * @param {string} metrics
 */
export function showTraffic(modules, metrics) {
  const [at, samples] = [performance.now() / 1000, readMetrics(metrics)];
  if (last) intervals.push({ at, seconds: at - last.at, grown: growth(last.samples, samples) });
  intervals = intervals.filter((interval) => at - interval.at <= WINDOW_S);
  last = { at, samples };
  setModules(modules);
  draw();
}

function draw() {
  /**
   * @param {string} name
   * @param {(samples: Sample[], seconds: number) => (number | undefined)[]} measure
   */
  const points = (name, measure) =>
    intervals.map(({ at, seconds, grown }) => {
      const selected = grown.filter(
        (sample) => sample.name === name && [sample.labels.module, ""].includes(select.value),
      );
      return { age: (last?.at ?? at) - at, values: measure(selected, seconds) };
    });
  /** @param {Sample[]} buckets */
  const percentiles = (buckets) => [quantile(0.5, buckets), quantile(0.99, buckets)];
  drawCalls(
    points("lf_calls_total", (all, seconds) =>
      [all, all.filter(({ labels }) => labels.outcome !== "ok")].map((set) => total(set) / seconds),
    ),
  );
  drawLatency(points("lf_call_duration_seconds_bucket", percentiles));
  drawWaits(points("lf_limiter_wait_seconds_bucket", percentiles));
}

select.addEventListener("change", draw);
