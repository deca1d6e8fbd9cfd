// Each row's contributions in one order, which its bars, its reasons and the table all share.

import { allRows, fields, formatCell, getLayer, page } from "./data.js";

const MAX_REASONS = 4;
const MIN_RELATIVE_CONTRIBUTION = 0.01;

/** Return `{ index, value }` for each feature, by descending magnitude. */
export function rankContributions(row, output) {
  const { values } = getLayer(output);
  const listed = (page.reasons[row] ?? []).map(([index]) => index);
  // Values are rounded, so a tie is resolved by the order of the reasons.
  const getRank = ({ index }) => (listed.includes(index) ? listed.indexOf(index) : listed.length);
  return values
    .map((column, index) => ({ index, value: column[row] }))
    .sort((a, b) => Math.abs(b.value) - Math.abs(a.value) || getRank(a) - getRank(b));
}

/**
 * Return the reasons for the row's decision and those against it, as `{ index, text }`.
 * A refused row's are those of the `reasons` command, in its wording.
 */
export function listReasons(row) {
  const listed = page.reasons[row]?.map(([index, text]) => ({ index, text }));
  if (!page.contributions) return { supporting: listed ?? [], opposing: [] };
  const ranked = rankContributions(row, page.contributions.rowOutputs[row]);
  const minMagnitude = MIN_RELATIVE_CONTRIBUTION * Math.abs(ranked[0].value);
  const selectSide = (sign) =>
    ranked.filter(({ value }) => sign * value > minMagnitude).slice(0, MAX_REASONS);
  const sign = page.contributions.supportingSigns[row];
  return { supporting: listed ?? selectSide(sign), opposing: selectSide(-sign) };
}

export function formatReason(row, { index, text }) {
  const { field, typical } = page.features[index];
  const value = formatCell(field, row);
  const comparison = typical.endsWith(` ${value}`) ? "a typical value" : typical;
  return text ?? `${field.name} is ${value}${comparison && ` (${comparison})`}`;
}

function findMainReason(row) {
  if (page.reasons[row] || !page.contributions) return page.reasons[row]?.[0]?.[0] ?? Number.NaN;
  const { values } = getLayer(page.contributions.rowOutputs[row]);
  const sign = page.contributions.supportingSigns[row];
  let [mainIndex, maxSupport] = [Number.NaN, 0];
  values.forEach((column, index) => {
    if (sign * column[row] > maxSupport) [mainIndex, maxSupport] = [index, sign * column[row]];
  });
  return mainIndex;
}

if (page.contributions || Object.keys(page.reasons).length > 0) {
  const categories = page.features.map(({ field }) => field.name);
  const values = Float64Array.from(allRows, findMainReason);
  const common = { kind: "category", categories, values };
  const hasCategory = (row, code) =>
    listReasons(row).supporting.some(({ index }) => index === code);
  fields.set("reason", { ...common, key: "reason", name: "Main reason" });
  fields.set("reasons", { ...common, key: "reasons", name: "Any reason", hasCategory });
}
