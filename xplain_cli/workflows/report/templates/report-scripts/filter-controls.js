// The controls of the table's filters. They display the URL's parameters, and change only those.

import { fields, isSubsetField } from "./data.js";
import { createElement, getById, isolateText, setChildren, setOptions } from "./dom.js";
import { truncateText } from "./format.js";
import { updateRoute } from "./router.js";
import { listFilters } from "./selection.js";

const OPERATORS = ["is", "min", "max", "missing"];
const MAX_OPTIONS = 1000;

/** The category fields whose control is always displayed. */
const permanentFields = ["decision", "reason", "error"]
  .map((key) => fields.get(key))
  .filter((field) => field?.kind === "category");

/** Functions that copy the URL's parameters to a control. */
const updaters = new WeakMap();
let displayedKeys = null;

/** Return the changes that remove every filter on `field`, and return to the first page. */
function clearFilters(field) {
  const names = [...OPERATORS.map((operator) => `${operator}:${field.key}`), "page"];
  return Object.fromEntries(names.map((name) => [name, null]));
}

/** A field without a condition keeps its control through an empty `missing:` parameter. */
function createCategorySelect(field) {
  const select = createElement("select", { id: `filter-${field.key}`, autocomplete: "off" });
  const [isName, missingName] = [`is:${field.key}`, `missing:${field.key}`];
  select.addEventListener("change", () => {
    const emptyChange = permanentFields.includes(field) ? {} : { [missingName]: "" };
    const change = { any: emptyChange, missing: { [missingName]: "yes" } }[select.value];
    updateRoute({ ...clearFilters(field), ...(change ?? { [isName]: select.value.slice(1) }) });
  });
  const hasMissing = field.values.some(Number.isNaN);
  const texts = field.categories.slice(0, MAX_OPTIONS);
  updaters.set(select, (parameters) => {
    const selected = parameters.get(isName);
    const options = new Set(selected === null ? texts : [...texts, selected]);
    const pairs = [...options].map((text) => [`=${text}`, truncateText(text, 60)]);
    setOptions(select, [["any", "Any"], ...pairs, ...(hasMissing ? [["missing", "Missing"]] : [])]);
    const fallback = parameters.get(missingName) ? "missing" : "any";
    select.value = selected === null ? fallback : `=${selected}`;
  });
  return select;
}

function createBoundInput(field, operator) {
  const name = `${operator}:${field.key}`;
  const type = field.kind === "date" ? "date" : "number";
  const input = createElement("input", { type, step: "any", autocomplete: "off" });
  input.addEventListener("change", () => {
    updateRoute({ [name]: input.value, [`missing:${field.key}`]: null, page: null });
  });
  updaters.set(input, (parameters) => {
    const text = parameters.get(name) ?? "";
    if (input.value !== text) input.value = text;
  });
  const unit = field.kind === "probability" ? ", %" : "";
  return createElement("label", {}, (operator === "min" ? "From" : "To") + unit, input);
}

function createMissingToggle(field) {
  const name = `missing:${field.key}`;
  const button = createElement("button", { type: "button" }, "Missing");
  button.addEventListener("click", () => {
    updateRoute({ ...clearFilters(field), [name]: button.ariaPressed === "true" ? "" : "yes" });
  });
  updaters.set(button, (parameters) => {
    button.ariaPressed = String(Boolean(parameters.get(name)));
  });
  return button;
}

function createFilterGroup(field) {
  const label = `Remove the filter on ${field.name}`;
  const removeButton = createElement("button", { type: "button", "aria-label": label }, "✕");
  removeButton.addEventListener("click", () => {
    updateRoute(clearFilters(field));
    getById("add-filter").focus();
  });
  const controls =
    field.kind === "category"
      ? [createElement("label", {}, "Is", createCategorySelect(field))]
      : [
          createBoundInput(field, "min"),
          createBoundInput(field, "max"),
          field.values.some(Number.isNaN) && createMissingToggle(field),
        ];
  const legend = createElement("legend", {}, isolateText(field.name));
  return createElement("fieldset", {}, legend, controls, removeButton);
}

function createFieldChooser() {
  const select = createElement("select", { id: "add-filter", autocomplete: "off" });
  const choices = [...fields.values()].filter((field) => !permanentFields.includes(field));
  const describeField = ({ key, name }) => (key.startsWith("slice:") ? `Weak spot: ${name}` : name);
  choices.sort((a, b) => isSubsetField(a) - isSubsetField(b));
  const pairs = choices.map((field) => [field.key, truncateText(describeField(field), 60)]);
  setOptions(select, [["", "Choose…"], ...pairs]);
  // Arrow keys change a closed <select>, so the choice takes effect through a button.
  const button = createElement("button", { type: "button", id: "add-filter-button" }, "Add filter");
  button.addEventListener("click", () => {
    if (select.value) updateRoute({ [`missing:${select.value}`]: "" });
    else select.focus();
    select.value = "";
  });
  return [createElement("label", {}, "Filter by", select), button];
}

export function initializeFilterControls() {
  const search = getById("search");
  search.addEventListener("input", () => {
    // A whole query is one history entry, not one for each keystroke.
    const replace = search.dataset.query !== "" && search.value !== "";
    updateRoute({ search: search.value || null, page: null }, { replace });
  });
  updaters.set(search, (parameters) => {
    search.dataset.query = parameters.get("search") ?? "";
    if (search.value !== search.dataset.query) search.value = search.dataset.query;
  });
  getById("row-controls").append(
    ...permanentFields.map((field) =>
      createElement("label", {}, field.name, createCategorySelect(field)),
    ),
    ...createFieldChooser(),
  );
}

export function renderFilterControls(parameters) {
  const filteredFields = new Set(listFilters(parameters).map(({ field }) => field));
  const groupFields = [...fields.values()].filter(
    (field) => filteredFields.has(field) && !permanentFields.includes(field),
  );
  const keys = JSON.stringify(groupFields.map(({ key }) => key));
  if (keys !== displayedKeys) setChildren(getById("filters"), groupFields.map(createFilterGroup));
  displayedKeys = keys;
  for (const control of document.querySelectorAll(
    '[data-view="rows"] :is(input, select, button)',
  )) {
    updaters.get(control)?.(parameters);
  }
}

/** Describe the filters in words, for the printed page. */
export function describeFilters(parameters) {
  const verbs = { is: "is", min: "is at least", max: "is at most" };
  const texts = listFilters(parameters)
    .filter(({ text }) => text)
    .map(({ operator, field, text }) => {
      const unit = field.kind === "probability" ? "%" : "";
      return `${field.name} ${verbs[operator] ? `${verbs[operator]} ${text}${unit}` : "is missing"}`;
    });
  return texts.length > 0 ? `Filters: ${texts.join("; ")}.` : "";
}
