// Reads the host's OpenMetrics text, and what happened between two readings.

/** @typedef {{ name: string, labels: Record<string, string>, value: number }} Sample */

/**
 * Every sample, by the text that names its series.
 * @param {string} text
 * @returns {Map<string, Sample>}
 */
export function readMetrics(text) {
  const samples = [...text.matchAll(/^((\w+)\{(.*)\}) (\S+)$/gm)];
  return new Map(
    samples.map(([, series, name, labels, value]) => {
      const pairs = [...labels.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)].map((it) => it.slice(1));
      return [series, { name, labels: Object.fromEntries(pairs), value: Number(value) }];
    }),
  );
}

/**
 * The series that have grown, each with its growth. One that has shrunk is a new host's.
 * @param {Map<string, Sample>} before
 * @param {Map<string, Sample>} after
 */
export function growth(before, after) {
  const grown = [...after].map(([series, sample]) => {
    const change = sample.value - (before.get(series)?.value ?? 0);
    return { ...sample, value: change < 0 ? sample.value : change };
  });
  const isBusy = new Set(grown.filter((it) => it.labels.le && it.value > 0).map(histogramOf));
  // An empty bucket of a busy histogram still tells where the next one begins.
  return grown.filter((it) => it.value > 0 || isBusy.has(histogramOf(it)));
}

/** @param {Sample} sample */
const histogramOf = ({ name, labels }) => `${name} ${labels.module} ${labels.method}`;

/** @param {Sample[]} samples */
export const total = (samples) => samples.reduce((sum, it) => sum + it.value, 0);

/**
 * Estimated as Prometheus does, by a straight line through the bucket that it falls in.
 * @param {number} share
 * @param {Sample[]} buckets
 * @returns {number | undefined} Nothing if nothing was observed.
 */
export function quantile(share, buckets) {
  const byBound = Map.groupBy(buckets, ({ labels }) =>
    Number(labels.le.replace("Inf", "Infinity")),
  );
  const steps = [...byBound].map(([bound, it]) => [bound, total(it)]).sort(([a], [b]) => a - b);
  const rank = share * (steps.at(-1)?.[1] ?? 0);
  if (rank === 0) return undefined;
  const index = steps.findIndex(([, below]) => below >= rank);
  const [[from, skipped], [to, below]] = [steps[index - 1] ?? [0, 0], steps[index]];
  return to === Infinity ? from : from + ((to - from) * (rank - skipped)) / (below - skipped);
}
