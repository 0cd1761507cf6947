// Parses the host's OpenMetrics text, and computes the change between two readings.

/** @typedef {{ name: string, labels: Record<string, string>, value: number }} Sample */

/**
 * Returns every sample, keyed by its name and labels.
 * @param {string} text
 * @returns {Map<string, Sample>}
 */
export function readMetrics(text) {
  const samples = [...text.matchAll(/^((\w+)\{(.*)\}) (\S+)$/gm)];
  return new Map(
    samples.map(([, series, name, labels, value]) => {
      const pairs = [...labels.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)].map((hit) => hit.slice(1));
      return [series, { name, labels: Object.fromEntries(pairs), value: Number(value) }];
    }),
  );
}

/**
 * Returns the series that increased, with their increase. A decrease means that the module
 * was removed and added again.
 * @param {Map<string, Sample>} before
 * @param {Map<string, Sample>} after
 */
export function growth(before, after) {
  const grown = [...after].map(([series, sample]) => {
    const change = sample.value - (before.get(series)?.value ?? 0);
    return { ...sample, value: change < 0 ? sample.value : change };
  });
  const buckets = grown.filter(({ labels, value }) => labels.le && value > 0);
  const active = new Set(buckets.map(histogramOf));
  // An active histogram keeps its empty buckets, which give the next bucket's lower bound.
  return grown.filter((sample) => sample.value > 0 || active.has(histogramOf(sample)));
}

/** @param {Sample} sample */
const histogramOf = ({ name, labels }) => `${name} ${labels.module} ${labels.method}`;

/** @param {Sample[]} samples */
export const total = (samples) => samples.reduce((sum, { value }) => sum + value, 0);

/**
 * Estimates a quantile as Prometheus does, by linear interpolation within a bucket. If one bucket
 * holds every observation, it is narrowed around their mean, so a lone call shows its own time.
 * @param {number} share
 * @param {Sample[]} buckets
 * @param {number} sum The sum of the observations.
 * @returns {number | undefined} `undefined` if there are no observations.
 */
export function quantile(share, buckets, sum) {
  const byBound = Map.groupBy(buckets, ({ labels }) =>
    Number(labels.le.replace("Inf", "Infinity")),
  );
  const steps = [...byBound].map(([le, group]) => [le, total(group)]).sort(([a], [b]) => a - b);
  const observations = steps.at(-1)?.[1] ?? 0;
  if (observations === 0) return undefined;
  const rank = share * observations;
  const index = steps.findIndex(([, below]) => below >= rank);
  const [[from, skipped], [to, below]] = [steps[index - 1] ?? [0, 0], steps[index]];
  const position = (rank - skipped) / (below - skipped);
  if (below - skipped < observations) return to === Infinity ? from : from + (to - from) * position;
  const mean = sum / observations;
  const reach = Math.min(mean - from, to - mean) * (1 - 1 / observations);
  return mean + reach * (2 * position - 1);
}
