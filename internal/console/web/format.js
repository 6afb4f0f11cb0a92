// Spells numbers and times.

let skew = 0;

/**
 * Takes the daemon's time, so that ages are right on a machine whose clock is not.
 * @param {string} time
 */
export function setClock(time) {
  skew = Date.parse(time) - Date.now();
}

export const now = () => Date.now() + skew;

/** @param {number} n an offset or a count, which is negative when unknown */
export const number = (n) => (n < 0 ? "–" : n.toLocaleString("en-US"));

/** @param {number} n */
export const compact = (n) => n.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {(n: number, noun: string) => string} */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export function bytes(n) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  let step = 0;
  for (; n >= 999.5 && step < units.length - 1; step++) n /= 1000;
  return `${Number(n.toPrecision(3))} ${units[step]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const s = Math.max(Math.round(seconds), 0);
  /** @type {(size: number, unit: string, partSize: number, partUnit: string) => string} */
  const two = (size, unit, partSize, partUnit) => {
    const part = Math.floor((s % size) / partSize);
    return `${Math.floor(s / size)} ${unit}` + (part ? ` ${part} ${partUnit}` : "");
  };
  if (s < 60) return `${s} s`;
  if (s < 3600) return two(60, "min", 1, "s");
  return s < 2 * 86400 ? two(3600, "h", 60, "min") : two(86400, "d", 3600, "h");
}

/** @param {string} time */
export const since = (time) => duration((now() - Date.parse(time)) / 1000);

/** @param {string} time */
export const until = (time) => duration((Date.parse(time) - now()) / 1000);

/** @param {string | number} time */
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

/** @param {string | number} time */
export const moment = (time) => `${new Date(time).toLocaleDateString("en-CA")} ${clock(time)}`;
