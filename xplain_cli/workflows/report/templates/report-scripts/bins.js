// Division of the table's rows by a field's values. A bin is `{ label, rows, filter }`, where
// `filter` holds the URL parameters that select its rows, if any do.

import { allRows, formatValue } from "./data.js";
import { formatDate, formatNumber } from "./format.js";

const MAX_CATEGORIES = 15;
const TAIL_FRACTION = 0.005;

function makeMissingBins(field) {
  const rows = allRows.filter((row) => Number.isNaN(field.values[row]));
  const filter = { [`missing:${field.key}`]: "yes" };
  return rows.length > 0 ? [{ label: "missing", rows, filter }] : [];
}

/** Return the most frequent categories, then all others as one bin, then the missing values. */
export function binCategories(field, maxCount = MAX_CATEGORIES) {
  const presentRows = allRows.filter((row) => !Number.isNaN(field.values[row]));
  const bins = [...Map.groupBy(presentRows, (row) => field.categories[field.values[row]])]
    .map(([label, rows]) => ({ label, rows, filter: { [`is:${field.key}`]: label } }))
    .sort((a, b) => b.rows.length - a.rows.length);
  if (bins.length > maxCount) {
    const others = bins.splice(maxCount - 1);
    bins.push({ label: `(${others.length} others)`, rows: others.flatMap(({ rows }) => rows) });
  }
  return [...bins, ...makeMissingBins(field)];
}

/** Return the non-empty or, with `keepEmpty`, all bins that start at the ascending `bounds`. */
function binByBounds(field, bounds, keepEmpty) {
  const { values, key, kind } = field;
  const presentRows = allRows.filter((row) => !Number.isNaN(values[row]));
  const rowsByBin = Map.groupBy(presentRows, (row) =>
    bounds.findLastIndex((b) => b <= values[row]),
  );
  const bins = [];
  for (let index = -1; index < bounds.length; index++) {
    const rows = rowsByBin.get(index) ?? [];
    if (rows.length === 0) {
      if (keepEmpty && index >= 0) bins.push({ label: formatValue(field, bounds[index]), rows });
      continue;
    }
    const sorted = Float64Array.from(rows, (row) => values[row]).sort();
    const extremes = [sorted[0], sorted.at(-1)];
    const formatExtreme = (value) =>
      kind === "date" ? formatDate(value).slice(0, 10) : formatNumber(value, 5);
    const label = [...new Set(extremes.map(formatExtreme))].join(" to ");
    const [min, max] = kind === "date" ? extremes.map(formatExtreme) : extremes;
    bins.push({ label, rows, filter: { [`min:${key}`]: min, [`max:${key}`]: max } });
  }
  return [...bins, ...makeMissingBins(field)];
}

const sortFiniteValues = (field) => field.values.filter(Number.isFinite).sort();

const getQuantile = (sorted, level) => sorted[Math.floor(level * (sorted.length - 1))];

/** Return bins of equal width, except that the outer two also hold the extreme values. */
export function binByWidth(field, count) {
  if (field.kind === "category") return binCategories(field);
  const sorted = sortFiniteValues(field);
  const distinct = [...new Set(sorted)];
  if (distinct.length <= count) return binByBounds(field, distinct, false);
  const [low, high] = [TAIL_FRACTION, 1 - TAIL_FRACTION].map((level) => getQuantile(sorted, level));
  const minWidth = (high - low || distinct.at(-1) - low || low - distinct[0]) / count;
  const scale = 10 ** Math.floor(Math.log10(minWidth));
  const width = scale * [1, 2, 5, 10].find((factor) => factor * scale >= minWidth);
  const first = Math.floor(low / width);
  const bounds = Array.from({ length: Math.floor(high / width) - first + 1 }, (_, index) =>
    Number(((first + index) * width).toPrecision(15)),
  );
  return binByBounds(field, bounds.slice(1), true);
}

/** Return at most `count` bins of about equal size, and one of missing values. */
export function binByQuantile(field, count) {
  if (field.kind === "category") return binCategories(field, count);
  const sorted = sortFiniteValues(field);
  const levels = Array.from({ length: count - 1 }, (_, index) => (index + 1) / count);
  // A bin starts after its quantile, so that a frequent lowest value does not fill every bin.
  const bounds = levels
    .map((level) => getQuantile(sorted, level))
    .flatMap((quantile) => sorted.find((value) => value > quantile) ?? []);
  return binByBounds(field, [...new Set(bounds)], false);
}
