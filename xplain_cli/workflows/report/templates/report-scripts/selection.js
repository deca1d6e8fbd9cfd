// The rows that a URL's parameters select, in their order.
//
// `search` is an id. `is:KEY`, `min:KEY`, `max:KEY` and `missing:KEY` filter by the field KEY.
// `sort` is a key, with a leading minus for descending order.

import { allRows, fields, page } from "./data.js";
import { parseDate } from "./format.js";
import { makeUrl } from "./router.js";

const FILTER_NAME = /^(is|min|max|missing):(.+)$/s;
const SECONDS_PER_DAY = 86_400;
const idCollator = new Intl.Collator("en", { numeric: true });
let cached = { key: null };

/** Return `{ operator, field, text }` for each filter. One with an empty text is not applied. */
export function listFilters(parameters) {
  return [...parameters].flatMap(([name, text]) => {
    const [, operator, key] = name.match(FILTER_NAME) ?? [];
    return fields.has(key) ? [{ operator, field: fields.get(key), text }] : [];
  });
}

function makePredicate({ operator, field, text }) {
  const { values, kind } = field;
  if (operator === "missing") return (row) => Number.isNaN(values[row]);
  if (operator === "is") {
    const code = field.categories.indexOf(text);
    return (row) => field.hasCategory?.(row, code) ?? values[row] === code;
  }
  if (kind === "date") {
    const start = parseDate(text);
    return (row) =>
      operator === "min" ? values[row] >= start : values[row] < start + SECONDS_PER_DAY;
  }
  // A probability is entered as a percentage.
  const bound = kind === "probability" ? Number((text / 100).toPrecision(15)) : Number(text);
  return (row) => (operator === "min" ? values[row] >= bound : values[row] <= bound);
}

export const findRowsById = (id) => allRows.filter((row) => page.ids[row].trim() === id.trim());

/** An exact id selects only its own rows. Otherwise `query` may be any part of an id. */
function searchIds(query) {
  const exactRows = query ? findRowsById(query) : allRows;
  if (exactRows.length > 0) return { rows: exactRows, isPartialMatch: false };
  const part = query.toLowerCase();
  const rows = allRows.filter((row) => page.ids[row].toLowerCase().includes(part));
  return { rows, isPartialMatch: true };
}

export function parseSort(parameters) {
  const text = parameters.get("sort") ?? "";
  return { key: text.replace(/^-/, ""), sign: text.startsWith("-") ? -1 : 1 };
}

/** Missing values come last in either direction. */
function sortRows(rows, { key, sign }) {
  if (key === "id") {
    return rows.toSorted((a, b) => sign * idCollator.compare(page.ids[a], page.ids[b]));
  }
  if (!fields.has(key)) return rows;
  let { values, categories } = fields.get(key);
  if (categories.length > 0) {
    const ranks = new Map(categories.toSorted(idCollator.compare).map((text, i) => [text, i]));
    values = values.map((code) => ranks.get(categories[code]));
  }
  const compareRows = (a, b) =>
    Number.isNaN(values[a]) - Number.isNaN(values[b]) || sign * (values[a] - values[b]) || 0;
  return rows.toSorted(compareRows);
}

/** Return `{ rows, isPartialMatch }`. The latest selection is cached, for paging through it. */
export function selectRows(parameters) {
  const key = makeUrl("", parameters, { page: null, id: null, occurrence: null, output: null });
  if (cached.key !== key) {
    const { rows, isPartialMatch } = searchIds((parameters.get("search") ?? "").trim());
    const predicates = listFilters(parameters)
      .filter(({ text, operator }) => text || operator === "is")
      .map(makePredicate);
    const matches = rows.filter((row) => predicates.every((isMatch) => isMatch(row)));
    cached = { key, isPartialMatch, rows: sortRows(matches, parseSort(parameters)) };
  }
  return cached;
}

/** Return the URL of one row's view, which keeps the selection that `parameters` describe. */
export function makeRowUrl(row, parameters) {
  const occurrence = findOccurrence(row) || null;
  return makeUrl("row", parameters, { id: page.ids[row], occurrence, output: null });
}

let occurrences;

/** Return how many earlier rows have the same id. */
function findOccurrence(row) {
  const counts = new Map();
  occurrences ??= page.ids.map((text) => {
    const id = text.trim();
    counts.set(id, (counts.get(id) ?? -1) + 1);
    return counts.get(id);
  });
  return occurrences[row];
}
