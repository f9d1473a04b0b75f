// Figures as people read them. A figure that is not known yet is a dash.

function formatter(options) {
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => (value === null || value === undefined ? "–" : format(value));
}

export const count = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 4 });
export const percent = formatter({ style: "percent" });
export const finePercent = formatter({ style: "percent", maximumFractionDigits: 1 });
export const smallPercent = formatter({ style: "percent", maximumSignificantDigits: 3 });
const scientific = formatter({ notation: "scientific" });
const plain = formatter({
  maximumSignificantDigits: 4,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});

const isExtreme = (size) => size > 0 && (size < 1e-4 || size >= 1e15);

export const amount = (value) => (isExtreme(Math.abs(Number(value))) ? scientific : plain)(value);
export const brief = (value) => (isExtreme(Math.abs(value)) ? scientific : compact)(value);

/** Rounding never makes a probability look certain. */
export const chance = (p) => (p > 0.999 ? ">99.9%" : p < 0.001 ? "<0.1%" : finePercent(p));

export const counted = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;

export const moment = (seconds) =>
  new Date(seconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const sum = (values) => values.reduce((total, value) => total + value, 0);
