// Export of rows as CSV, by the rules of io/results/spreadsheet.py.

import { fields, formatCell, getLayer, isSubsetField, page } from "./data.js";
import { createElement } from "./dom.js";
import { formatReason, listReasons } from "./reasons.js";

// A spreadsheet evaluates a field that starts with one of these, unless it is a plain number.
const FORMULA = /^(?![+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$)(\s*[=+\-@＝＋－＠]|[\t\r\n])/;
// Without it, Excel does not read the file as UTF-8.
const BYTE_ORDER_MARK = "\uFEFF";

/** Text is always quoted, and never becomes a formula. A missing number is an empty field. */
function encodeValue(value) {
  if (typeof value === "string") {
    return `"${FORMULA.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
  }
  if (Number.isNaN(value)) return "";
  return Number.isFinite(value) ? String(value) : `${value < 0 ? "-" : ""}1e999`;
}

function readField(field, row) {
  const value = field.values[row];
  const isText = !Number.isNaN(value) && (field.kind === "category" || field.kind === "date");
  return isText ? formatCell(field, row) : value;
}

/** Return `[heading, getValue]` for each column of the file. */
function listColumns() {
  const { contributions, anchors, changes } = page;
  const columns = [["Id", (row) => page.ids[row]]];
  for (const field of fields.values()) {
    if (field.key === "reasons") {
      const formatReasons = (row) => listReasons(row).supporting.map((r) => formatReason(row, r));
      columns.push(["Reasons", (row) => formatReasons(row).join("; ")]);
    } else if (!isSubsetField(field)) {
      columns.push([field.name, (row) => readField(field, row)]);
    }
  }
  if (anchors) {
    const getRule = (row) => anchors.rules[anchors.indices[row]];
    const formatRule = (rule) =>
      rule?.isFound ? rule.conditions.join(" and ") || "every row" : "";
    columns.push(["Anchor", (row) => formatRule(getRule(row))]);
  }
  if (changes) columns.push(["What would change the decision", (row) => changes[row].join(" ")]);
  if (contributions) {
    const { outputs, rowOutputs } = contributions;
    columns.push(["Unit of contributions", (row) => outputs[rowOutputs[row]].quantity]);
    page.features.forEach(({ field }, index) => {
      const getContribution = (row) => getLayer(rowOutputs[row]).values[index][row];
      columns.push([`Contribution of ${field.name}`, getContribution]);
    });
  }
  return columns;
}

export function downloadCsv(rows) {
  const columns = listColumns();
  const encodeLine = (values) => `${values.map(encodeValue).join(",")}\r\n`;
  const header = encodeLine(columns.map(([heading]) => heading));
  const lines = rows.map((row) => encodeLine(columns.map(([, getValue]) => getValue(row))));
  const file = new Blob([BYTE_ORDER_MARK, header, lines.join("")], { type: "text/csv" });
  const href = URL.createObjectURL(file);
  createElement("a", { href, download: "report-rows.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
