// Formatting of numbers and dates. The page is in English, so the locale is fixed.

const MAX_DIGITS = 15;
const formats = new Map();

/** Format with at most `digits` significant digits, or with the whole integer part. */
export function formatNumber(value, digits = MAX_DIGITS) {
  const magnitude = Math.abs(value);
  if (Number.isFinite(value) && value !== 0 && (magnitude < 1e-5 || magnitude >= 1e16)) {
    return Number(value.toPrecision(digits)).toExponential();
  }
  if (!formats.has(digits)) {
    // Four digits may be a year, so they are not grouped.
    const options = { maximumSignificantDigits: digits, maximumFractionDigits: 0 };
    const common = { roundingPriority: "morePrecision", useGrouping: "min2" };
    formats.set(digits, new Intl.NumberFormat("en", { ...options, ...common }));
  }
  return formats.get(digits).format(value + 0);
}

export const formatAmount = (value) => formatNumber(value, 3);

export const formatSigned = (value) => (value > 0 ? "+" : "") + formatAmount(value);

/** Format a fraction as a percentage, without rounding it to 0% or 100%. */
export function formatPercent(fraction, decimals = 1) {
  const step = 10 ** -decimals;
  const percent = 100 * fraction;
  if (percent > 0 && percent < step / 2) return `<${step.toFixed(decimals)}%`;
  if (percent < 100 && percent >= 100 - step / 2) return `>${(100 - step).toFixed(decimals)}%`;
  return `${percent.toFixed(decimals)}%`;
}

export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** `seconds` count from 1970, in the column's own time zone. */
export function formatDate(seconds) {
  const date = new Date(1000 * seconds);
  if (Number.isNaN(date.getTime())) return String(seconds);
  return date.toISOString().slice(0, 19).replace("T", " ").replace(" 00:00:00", "");
}

/** Reverse `formatDate`. Any time zone offset in `text` is ignored. */
export function parseDate(text) {
  const [day, time = "00:00:00"] = text.split(" ");
  return Date.parse(`${day}T${time.slice(0, 8)}Z`) / 1000;
}

/** Format a number according to the `kind` of its field. */
export function formatByKind(value, kind) {
  if (kind === "date") return formatDate(value);
  if (kind === "probability") return formatPercent(value);
  return formatNumber(value, kind === "amount" ? 4 : 10);
}

/** Format `value` with enough digits to show on which side of `other` it lies. */
export function formatApart(value, other, kind) {
  const text = formatByKind(value, kind);
  if (text !== formatByKind(other, kind)) return text;
  return kind === "probability" ? `${formatNumber(100 * value, 6)}%` : formatNumber(value, 6);
}

/** A bare number would not be recognized as the name of a class. */
export const formatClass = (label) => (/^-?[\d.]+$/.test(label) ? `class ${label}` : label);

export function truncateText(text, maxLength) {
  const characters = [...text];
  return characters.length > maxLength ? `${characters.slice(0, maxLength - 1).join("")}…` : text;
}
