// How sure a click rate is, and whether two differ by more than chance.

/** @typedef {{ hits: number, trials: number }} Count */

/**
 * For 2 to 8 variants. The best is picked after the fact, so the one-in-twenty risk is split among all their pairs
 * (Bonferroni).
 */
const STANDARD_ERRORS = [1.96, 2.39, 2.64, 2.81, 2.94, 3.04, 3.12];

/** A click can be counted before the provider's answer is. @param {Count} count */
export const rate = ({ hits, trials }) => hits / Math.max(trials, hits, 1);

/** Wilson's interval, which also holds for few clicks. 95% by default. @param {Count} count */
export function interval(count, z = STANDARD_ERRORS[0]) {
  const share = rate(count);
  const n = Math.max(count.trials, count.hits);
  if (n === 0) return [0, 1];
  const spread = z * Math.sqrt(n * share * (1 - share) + (z * z) / 4);
  return [-spread, spread].map((step) => Math.min(1, Math.max(0, (n * share + (z * z) / 2 + step) / (n + z * z))));
}

/**
 * The best one's index, and those of the others that it is not clearly ahead of, by Newcombe's interval for a
 * difference.
 * @param {Count[]} counts
 */
export function compare(counts) {
  const rates = counts.map(rate);
  const z = STANDARD_ERRORS[counts.length - 2];
  const best = rates.indexOf(Math.max(...rates));
  const below = rates[best] - interval(counts[best], z)[0];
  const isClose = (/** @type {number} */ at) =>
    rates[best] - rates[at] <= Math.hypot(below, interval(counts[at], z)[1] - rates[at]);
  return { best, close: [...counts.keys()].filter((at) => at !== best && isClose(at)) };
}
