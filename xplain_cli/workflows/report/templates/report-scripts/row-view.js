// The view of one row. Its URL also holds the table's selection, for the previous and next rows.

import { createContributionsCard } from "./contribution-bars.js";
import { fields, formatCell, page } from "./data.js";
import {
  createButtonLink,
  createElement,
  createParagraph,
  getById,
  isolateText,
  setChildren,
  setOptions,
} from "./dom.js";
import { formatClass, formatCount } from "./format.js";
import { makeUrl, updateRoute } from "./router.js";
import {
  createAnchorCard,
  createChangesCard,
  createPredictionCard,
  createReasonsCard,
  createValuesCard,
} from "./row-cards.js";
import { findRowsById, makeRowUrl, selectRows } from "./selection.js";

function createVerdict(row) {
  if (!fields.has("decision")) return null;
  const decision = formatClass(formatCell(fields.get("decision"), row));
  const hasOutcome = page.refused && page.task !== "anomaly";
  const text = hasOutcome ? `${page.refused[row] ? "Refused" : "Accepted"}: ${decision}` : decision;
  const className = `badge verdict ${page.refused?.[row] ? "poor" : "sound"}`;
  return createElement("span", { class: className }, text);
}

function createContributions(row, parameters) {
  const { layers, rowOutputs } = page.contributions;
  const requested = layers.find((layer) => String(layer.output) === parameters.get("output"));
  const output = requested?.output ?? rowOutputs[row];
  if (layers.length === 1) return createContributionsCard(row, output, false);
  const select = createElement("select", { id: "row-output", autocomplete: "off" });
  setOptions(
    select,
    layers.map((layer) => [layer.output, page.outputs[layer.output].label]),
  );
  select.value = output;
  select.addEventListener("change", () => updateRoute({ output: select.value }));
  const label = createElement("label", {}, "Class or output", select);
  return createContributionsCard(row, output, createElement("div", { class: "controls" }, label));
}

function createCards(row, parameters) {
  const { contributions, outputs, changes, anchors } = page;
  const cards = [
    outputs.length > 0 && createPredictionCard(row),
    (contributions || page.reasons[row]) && createReasonsCard(row),
    changes && createChangesCard(row),
  ];
  const valuesCard = contributions ? createContributions(row, parameters) : createValuesCard(row);
  const stacks = [cards, [valuesCard, anchors && createAnchorCard(row)]].map((items) =>
    createElement("div", { class: "stack" }, items),
  );
  return createElement("div", { class: "panels" }, stacks);
}

function renderLinks(row, parameters) {
  const { rows } = selectRows(parameters);
  const index = rows.indexOf(row);
  const createLink = (id, neighbor, text) =>
    index >= 0 &&
    neighbor !== undefined &&
    createButtonLink(id, makeRowUrl(neighbor, parameters), text);
  const tableUrl = makeUrl("rows", parameters, { id: null, occurrence: null, output: null });
  setChildren(
    getById("row-links"),
    createButtonLink("table-link", tableUrl, "Table"),
    createLink("previous-row", rows[index - 1], "Previous"),
    createLink("next-row", rows[index + 1], "Next"),
  );
}

export function initializeRowView() {
  const input = getById("row-id");
  const openRow = () => input.value && location.assign(makeUrl("row", { id: input.value }));
  input.addEventListener("keydown", ({ key }) => key === "Enter" && openRow());
  getById("row-open").addEventListener("click", openRow);
}

export function renderRowView(parameters) {
  const id = parameters.get("id") ?? page.ids[0];
  const matches = findRowsById(id);
  const row = matches[Number(parameters.get("occurrence"))];
  getById("row-id").value = id;
  renderLinks(row, parameters);
  const searchUrl = makeUrl("rows", { search: id });
  const createSearchLink = (text) => createElement("a", { class: "more", href: searchUrl }, text);
  if (row === undefined) {
    setChildren(getById("row-heading"), "No row has the id ", isolateText(id));
    setChildren(getById("row-content"), createSearchLink("Find ids that contain it"));
    return;
  }
  setChildren(getById("row-heading"), "Row ", isolateText(id), " ", createVerdict(row));
  setChildren(
    getById("row-content"),
    matches.length > 1 &&
      createParagraph(createSearchLink(`${formatCount(matches.length, "row")} have this id`)),
    createCards(row, parameters),
  );
}
