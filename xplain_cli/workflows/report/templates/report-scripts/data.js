// The report's data, which page_data/build.py defines, and access to its fields.

import { getById } from "./dom.js";
import { formatApart, formatByKind } from "./format.js";

export const page = JSON.parse(getById("page-data").textContent);

export const allRows = page.ids.map((_, row) => row);

/** The fields by key. Their values become a Float64Array, in which NaN is missing. */
export const fields = new Map();
for (const field of [...page.fields, ...page.features.map((feature) => feature.field)]) {
  field.values = Float64Array.from(field.values, (value) => Number(value ?? Number.NaN));
  field.categories ??= [];
  fields.set(field.key, field);
}

/** The features' indices, the most influential first. */
export const rankedFeatureIndices = page.features
  .map((_, index) => index)
  .sort((a, b) => (page.features[b].share ?? -1) - (page.features[a].share ?? -1));

/** Whether `field` only records membership of a slice or a group. */
export const isSubsetField = (field) => /^(slice|group):/.test(field.key);

export function formatValue(field, value) {
  if (Number.isNaN(value)) return "missing";
  return field.kind === "category" ? field.categories[value] : formatByKind(value, field.kind);
}

export const formatCell = (field, row) => formatValue(field, field.values[row]);

/** Format the row's prediction with enough digits to show its side of the threshold. */
export function formatPrediction(row) {
  const { kind, values } = fields.get("prediction");
  return formatApart(values[row], page.threshold?.value ?? Number.NaN, kind);
}

export const getWeight = (row) => fields.get("weight")?.values[row] ?? 1;

/** Return the contributions of `output`, as features × rows. */
export function getLayer(output) {
  const { layers } = page.contributions;
  return layers.find((layer) => layer.output === output) ?? layers[0];
}
