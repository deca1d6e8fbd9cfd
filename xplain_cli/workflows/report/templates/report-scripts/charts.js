// Chart.js charts, each in a card with a table of its numbers for keyboards and screen readers.

import { createCard, createElement, createNote } from "./dom.js";
import { formatDate, formatNumber, truncateText } from "./format.js";

/** The palette of plotting/figures.py. */
export const PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"];
export const POINT_STYLES = ["circle", "rect", "triangle", "rectRot", "crossRot", "star"];

const { Chart } = globalThis;
Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false, locale: "en" });
Object.assign(Chart.defaults, { color: "#22262b", borderColor: "#e4e6ea" });
Chart.defaults.font.family = "system-ui, sans-serif";
Chart.defaults.plugins.legend.labels.usePointStyle = true;

const createTitle = (text) => ({ display: true, text: truncateText(text, 48) });

export function makeValueAxis(title, formatTick = (value) => formatNumber(value, 6)) {
  const ticks = { callback: formatTick, maxTicksLimit: 7, maxRotation: 0, includeBounds: false };
  return { type: "linear", title: createTitle(title), ticks };
}

export function makeFieldAxis(field) {
  const formatDay = (seconds) => formatDate(seconds).slice(0, 10);
  return makeValueAxis(field.name, field.kind === "date" ? formatDay : undefined);
}

/** An axis with one tick for each of `labels`, at the positions 0, 1, 2 and so on. */
export function makeLabelAxis(title, labels, type = "category") {
  const callback = (index) => truncateText(labels[index] ?? "", 24);
  const axis = { type, title: createTitle(title), grid: { display: false }, ticks: { callback } };
  if (type === "category") return axis;
  const afterBuildTicks = (scale) => {
    scale.ticks = labels.map((_, value) => ({ value }));
  };
  return { ...axis, min: -0.5, max: labels.length - 0.5, afterBuildTicks };
}

function createNumbersTable(title, [header, ...rows]) {
  const headings = header.map((text) => createElement("th", { scope: "col" }, text));
  const createRow = ([heading, ...texts]) =>
    createElement(
      "tr",
      {},
      createElement("th", { scope: "row" }, heading),
      texts.map((text) => createElement("td", {}, text)),
    );
  const table = createElement(
    "table",
    {},
    createElement("thead", {}, createElement("tr", {}, headings)),
    createElement("tbody", {}, rows.map(createRow)),
  );
  const attributes = { class: "scrolls", role: "region", tabindex: 0, "aria-label": title };
  const summary = createElement("summary", {}, "Show the numbers");
  return createElement("details", {}, summary, createElement("div", attributes, table));
}

/**
 * Append a card to `container`. Without `config`, it has only the `description`.
 * `tooltip` holds Chart.js tooltip callbacks, and `getUrl` maps a clicked element to a URL.
 */
export function addChartCard(container, { id, title, description, config, table, ...handlers }) {
  const card = createCard(id, title, createNote(description));
  container.append(card);
  if (!config) return;
  const canvas = createElement("canvas", { role: "img", "aria-label": `${title}. ${description}` });
  card.append(createElement("div", { class: "chart" }, canvas), createNumbersTable(title, table));
  const { tooltip, getUrl, legendTitle } = handlers;
  const onClick = ({ native }, [element]) => {
    // On a touch screen, a tap is the only way to see the tooltip.
    const url = element && native.pointerType !== "touch" && getUrl?.(element);
    if (url) location.assign(url);
  };
  const legend = {
    display: config.data.datasets.length > 1,
    title: legendTitle ? createTitle(legendTitle) : {},
  };
  const plugins = { legend, tooltip: { callbacks: tooltip } };
  const devicePixelRatio = Math.max(globalThis.devicePixelRatio, 2); // sharp in print too
  new Chart(canvas, {
    ...config,
    options: { ...config.options, onClick, plugins, devicePixelRatio },
  });
}

export function removeCharts(container) {
  for (const canvas of container.querySelectorAll("canvas")) Chart.getChart(canvas)?.destroy();
  container.replaceChildren();
}
