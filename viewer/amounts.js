// Weights in words, as src/profile/render/amount.c spells them.

/** @import { ProfileData } from "./data.js" */
/** @import { Cost } from "./weights.js" */

/** @param {number} number */
function formatGrouped(number) {
  return number.toFixed(Number.isInteger(number) ? 0 : 2).replace(/\B(?=(\d{3})+(\.|$))/g, ",");
}

/**
 * @param {number} number
 * @param {number} step How many of each unit make the next.
 * @param {string[]} units
 */
function formatScaled(number, step, units) {
  let unit = 0;
  while (number >= step ** (unit + 1) && unit + 1 < units.length) unit++;
  return `${unit ? (number / step ** unit).toFixed(2) : formatGrouped(number)} ${units[unit]}`;
}

/** @param {number} nanoseconds */
function formatTime(nanoseconds) {
  return formatScaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"]);
}

/**
 * A point on the time axis, without needless zeros.
 * @param {number} nanoseconds
 */
export function formatInstant(nanoseconds) {
  return nanoseconds ? formatTime(nanoseconds).replace(/\.00|(\.\d)0/, "$1") : "0";
}

/**
 * Without the name of what is counted, for a table.
 * @param {ProfileData} data
 * @param {number} weight
 */
export function formatBare({ unit }, weight) {
  if (unit === "time") return formatTime(weight);
  return unit === "bytes" ? formatScaled(weight, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]) : formatGrouped(weight);
}

/**
 * @param {ProfileData} data
 * @param {number} weight
 */
export function formatAmount(data, weight) {
  const bare = formatBare(data, weight);
  if (data.unit === "time" || data.unit === "bytes") return bare;
  return `${bare} ${weight === 1 && data.unit === "count" ? data.unitName.slice(0, -1) : data.unitName}`;
}

/** @param {Cost} cost */
export function formatChange({ before, after }) {
  if (before === after) return "same";
  if (before === 0 || after === 0) return before === 0 ? "new" : "gone";
  return `${after > before ? "+" : ""}${((100 * (after - before)) / before).toFixed(2)}%`;
}
