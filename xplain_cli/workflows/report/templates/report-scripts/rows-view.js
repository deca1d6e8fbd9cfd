// The table of rows. Only one page of it is in the document, so its length does not matter.

import { downloadCsv } from "./csv.js";
import { fields, formatCell, formatPrediction, page, rankedFeatureIndices } from "./data.js";
import {
  createButtonLink,
  createElement,
  createNote,
  getById,
  isolateText,
  setChildren,
} from "./dom.js";
import {
  describeFilters,
  initializeFilterControls,
  renderFilterControls,
} from "./filter-controls.js";
import { formatCount } from "./format.js";
import { makeUrl, readRoute } from "./router.js";
import { listFilters, makeRowUrl, parseSort, selectRows } from "./selection.js";

const ROWS_PER_PAGE = 50;
const MAX_FEATURE_COLUMNS = 30;
const PRINTED_FEATURE_COUNT = 2;
const LEADING_KEYS = ["decision", "prediction", "distance", "reason", "label", "error"];
const TRAILING_KEYS = ["baseline", "changed", "weight"];

/** Return `{ field, isOptional }` for each column. Optional ones are not printed. */
function listColumns(parameters) {
  const usedKeys = [
    parseSort(parameters).key,
    ...listFilters(parameters).map(({ field }) => field.key),
  ];
  const featureFields = rankedFeatureIndices.map((index) => page.features[index].field);
  const summaryFields = [...LEADING_KEYS, ...TRAILING_KEYS].flatMap((key) => fields.get(key) ?? []);
  const featureColumns = featureFields
    .map((field, rank) => {
      const isOptional = rank >= PRINTED_FEATURE_COUNT && !usedKeys.includes(field.key);
      return { field, isOptional };
    })
    .filter(({ isOptional }, rank) => rank < MAX_FEATURE_COLUMNS || !isOptional);
  return [...summaryFields.map((field) => ({ field, isOptional: false })), ...featureColumns];
}

function getColumnClass({ field, isOptional }) {
  return `${field.kind === "category" ? "" : "number"} ${isOptional ? "optional" : ""}`;
}

function createHeading(column, parameters) {
  const { key, name } = column.field;
  const sort = parseSort(parameters);
  const direction = sort.key === key && (sort.sign > 0 ? "ascending" : "descending");
  const nextSort = direction === "ascending" ? `-${key}` : key;
  const href = makeUrl("rows", parameters, { sort: nextSort, page: null });
  const link = createElement("a", { href, id: `sort-${key}` }, isolateText(name));
  const attributes = { scope: "col", class: getColumnClass(column), "aria-sort": direction };
  return createElement("th", attributes, link);
}

function createTableRow(row, columns, parameters) {
  const href = makeRowUrl(row, parameters);
  const link = createElement("a", { href, id: `row-link-${row}` }, page.ids[row] || "(no id)");
  const cells = columns.map((column) => {
    const isRefused = column.field.key === "decision" && page.refused?.[row] === 1;
    const text =
      column.field.key === "prediction" ? formatPrediction(row) : formatCell(column.field, row);
    const className = `${getColumnClass(column)} ${isRefused ? "refused" : ""}`;
    return createElement("td", { class: className, title: text.length > 25 && text }, text);
  });
  return createElement("tr", {}, createElement("th", { scope: "row" }, link), cells);
}

function renderPager(parameters, pageNumber, pageCount) {
  const createLink = (id, number, text) =>
    number >= 1 &&
    number <= pageCount &&
    createButtonLink(id, makeUrl("rows", parameters, { page: number }), text);
  setChildren(
    getById("pager"),
    pageCount > 1 && createNote(`Page ${pageNumber} of ${pageCount.toLocaleString("en")}`),
    createLink("previous-page", pageNumber - 1, "Previous page"),
    createLink("next-page", pageNumber + 1, "Next page"),
  );
}

function describeSelection({ rows, isPartialMatch }, parameters) {
  const notice = isPartialMatch ? `No id is exactly “${parameters.get("search").trim()}”. ` : "";
  const total = formatCount(page.ids.length, "row");
  const isComplete = rows.length === page.ids.length;
  return notice + (isComplete ? total : `${rows.length.toLocaleString("en")} of ${total}`);
}

export function initializeRowsView() {
  initializeFilterControls();
  getById("export").addEventListener("click", () => {
    downloadCsv(selectRows(readRoute().parameters).rows);
  });
  getById("pager").addEventListener("click", ({ target }) => {
    if (target.matches("a")) getById("count").scrollIntoView();
  });
}

export function renderRowsView(parameters) {
  const selection = selectRows(parameters);
  const pageCount = Math.max(Math.ceil(selection.rows.length / ROWS_PER_PAGE), 1);
  const requestedPage = Number.parseInt(parameters.get("page"), 10) || 1;
  const pageNumber = Math.min(Math.max(requestedPage, 1), pageCount);
  const rows = selection.rows.slice((pageNumber - 1) * ROWS_PER_PAGE, pageNumber * ROWS_PER_PAGE);
  const columns = listColumns(parameters);
  const idColumn = { field: { key: "id", name: "Id", kind: "category" } };
  const headings = [idColumn, ...columns].map((column) => createHeading(column, parameters));
  const tableRows = rows.map((row) => createTableRow(row, columns, parameters));
  setChildren(
    getById("table"),
    createElement("thead", {}, createElement("tr", {}, headings)),
    createElement("tbody", {}, tableRows),
  );
  renderFilterControls(parameters);
  renderPager(parameters, pageNumber, pageCount);
  getById("count").textContent = describeSelection(selection, parameters);
  getById("filter-summary").textContent = describeFilters(parameters);
  getById("clear").hidden = listFilters(parameters).length === 0 && !parameters.has("search");
}
