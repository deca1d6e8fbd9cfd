// The cards that explain one row: its prediction, reasons, anchor and counterfactuals.

import { fields, formatCell, formatPrediction, page } from "./data.js";
import { createCard, createElement, createNote, createParagraph, isolateText } from "./dom.js";
import { formatApart, formatByKind, formatClass, formatPercent } from "./format.js";
import { formatReason, listReasons } from "./reasons.js";

const MAX_UNFOLDED_OUTPUTS = 10;

function createScoreBar(row, { label, quantity, scores }, kind) {
  const { threshold } = page;
  const isMain = quantity === threshold?.quantity;
  const track = createElement("span", { class: "track" });
  if (kind === "probability") {
    const fill = createElement("i", { class: "blue" });
    fill.style.width = `${100 * scores[row]}%`;
    track.classList.add("filled");
    track.append(fill);
  }
  if (kind === "probability" && isMain) {
    const marker = createElement("i", { class: "marker", title: "Threshold" });
    marker.style.left = `${100 * threshold.value}%`;
    track.append(marker);
  }
  const text = isMain
    ? formatApart(scores[row], threshold.value, kind)
    : formatByKind(scores[row], kind);
  const name = page.task === "classification" ? formatClass(label) : quantity;
  return createElement("div", {}, isolateText(name), track, createElement("span", {}, text));
}

export function createPredictionCard(row) {
  const { kind, name } = fields.get("prediction");
  const outputs = page.outputs.toSorted((a, b) => b.scores[row] - a.scores[row]);
  const createBars = (entries) =>
    createElement(
      "div",
      { class: "bars" },
      entries.map((output) => createScoreBar(row, output, kind)),
    );
  const facts = ["label", "baseline"]
    .flatMap((key) => fields.get(key) ?? [])
    .map((field) => `${field.name}: ${formatCell(field, row)}. `);
  const folded = outputs.slice(MAX_UNFOLDED_OUTPUTS);
  return createCard(
    "prediction",
    kind === "probability" ? "Probabilities" : "Prediction",
    outputs.length === 1 && kind !== "probability"
      ? createParagraph(`${name}: `, createElement("strong", {}, formatPrediction(row)))
      : createBars(outputs.slice(0, MAX_UNFOLDED_OUTPUTS)),
    folded.length > 0 &&
      createElement("details", {}, createElement("summary", {}, "The others"), createBars(folded)),
    (page.threshold || facts.length > 0) &&
      createParagraph(page.threshold && `${page.threshold.text} `, facts),
  );
}

/** Return the headings of the reasons for the row's decision, and of those against it. */
function getReasonHeadings(row) {
  const { contributions, refused, task } = page;
  if (refused) {
    const headings = ["Against this row", "In its favor"];
    return refused[row] ? headings : headings.toReversed();
  }
  const output = contributions.rowOutputs[row];
  const { label, quantity } = page.outputs[output];
  const isPositive = contributions.supportingSigns[row] > 0;
  if (task !== "classification") {
    const headings = [`Raises the ${quantity}`, `Lowers the ${quantity}`];
    return isPositive ? headings : headings.toReversed();
  }
  const subject = page.outputs.length === 2 ? formatCell(fields.get("decision"), row) : label;
  const headings = ["For", "Against"].map((side) => `${side} ${formatClass(subject)}`);
  return isPositive || page.outputs.length === 2 ? headings : headings.toReversed();
}

export function createReasonsCard(row) {
  const { supporting, opposing } = listReasons(row);
  const createSide = (id, heading, reasons) => {
    const items = reasons.map((reason) => createElement("li", {}, formatReason(row, reason)));
    return [
      createElement("h4", {}, heading),
      items.length > 0
        ? createElement("ol", { id }, items)
        : createNote("Nothing, compared with the reference rows."),
    ];
  };
  const [supportingHeading, opposingHeading] = getReasonHeadings(row);
  return createCard(
    "row-reasons",
    "Why",
    createSide("supporting", supportingHeading, supporting),
    page.contributions && createSide("opposing", opposingHeading, opposing),
  );
}

export function createChangesCard(row) {
  const title = `What would change the ${fields.has("decision") ? "decision" : "prediction"}`;
  const paragraphs = page.changes[row].map((text) => createParagraph(text));
  return createCard("changes", title, paragraphs);
}

export function createAnchorCard(row) {
  const title = "A rule for rows like it (anchor)";
  const rule = page.anchors.rules[page.anchors.indices[row]];
  if (!rule) {
    const text =
      "Rules were sought for some of the rows, and none of them applies to this one. " +
      "A report made for this id would seek its own.";
    return createCard("anchor", title, createNote(text));
  }
  const evidence =
    `Rows that meet all of this get ${rule.outcome} in ${formatPercent(rule.precision, 0)} of ` +
    `cases. The rule covers ${formatPercent(rule.coverage, 0)} of the reference rows.`;
  const caveat =
    page.anchors.exceptionRows.includes(row) &&
    createNote("The change given for this row still meets the rule, so it is an exception to it.");
  const conditions = rule.conditions.length > 0 ? rule.conditions : ["Any values"];
  const items = conditions.map((text) => createElement("li", {}, text));
  return createCard(
    "anchor",
    title,
    !rule.isFound && createParagraph("No dependable rule was found. This is the best one tried."),
    createElement("ul", { class: "rule" }, items),
    createNote(evidence),
    rule.isFound && caveat,
  );
}

/** List the row's values, for a report that has no contributions. */
export function createValuesCard(row) {
  const items = page.features.map(({ field }) =>
    createElement("li", {}, isolateText(field.name), " = ", isolateText(formatCell(field, row))),
  );
  return createCard("values", "Its values", createElement("ul", {}, items));
}
