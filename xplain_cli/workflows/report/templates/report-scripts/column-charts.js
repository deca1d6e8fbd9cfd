// The charts of one column that need no contributions. Each function describes a chart card.

import { binByWidth, binCategories } from "./bins.js";
import { makeFieldAxis, makeLabelAxis, makeValueAxis, PALETTE, POINT_STYLES } from "./charts.js";
import { allRows, fields, page } from "./data.js";
import { createElement } from "./dom.js";
import { formatByKind, formatCount, formatNumber, parseDate, truncateText } from "./format.js";
import { makeUrl } from "./router.js";

const HISTOGRAM_BIN_COUNT = 24;
const MAX_EFFECT_CATEGORIES = 20;

/** Return the outputs' curves. Of too many, that of `output` and those with the largest ranges. */
function selectCurves({ curves }, output) {
  const getRange = ({ mean }) => Math.max(...mean) - Math.min(...mean);
  const isSelected = (curve) => String(curve.class) === page.outputs[output]?.label;
  if (curves.length <= PALETTE.length) return curves;
  return curves
    .toSorted((a, b) => isSelected(b) - isSelected(a) || getRange(b) - getRange(a))
    .slice(0, PALETTE.length);
}

export function describeEffectChart(feature, output) {
  const card = { id: "effect-chart", title: "Effect on the prediction" };
  const curves = selectCurves(feature, output);
  if (curves.length === 0) return { ...card, description: "This report has no curve for it." };
  const { field } = feature;
  const [{ scale, grid, missing }] = curves;
  const kind = fields.get("prediction")?.kind ?? "amount";
  const formatMean = (value) => formatByKind(value, kind);
  const getQuantity = (curve) =>
    page.outputs.find(({ label }) => label === (curve.class?.toString() ?? null))?.quantity ??
    `prediction for ${curve.class}`;
  const quantity = curves.length === 1 ? getQuantity(curves[0]) : "prediction";
  const isCategory = scale === "category";
  const labels = grid.map((value) => (scale === "number" ? formatNumber(value, 6) : String(value)));
  const positions = grid.map((value) => (scale === "date" ? parseDate(value) : value));
  const axisLabels = labels.slice(0, MAX_EFFECT_CATEGORIES);
  const datasets = curves.map((curve, index) => ({
    label: curves.length > 1 ? truncateText(String(curve.class), 30) : quantity,
    data: isCategory ? curve.mean : curve.mean.map((y, point) => ({ x: positions[point], y })),
    backgroundColor: PALETTE[index],
    borderColor: PALETTE[index],
    pointStyle: POINT_STYLES[index],
    pointRadius: grid.length > 40 ? 0 : 3,
    maxBarThickness: 60,
  }));
  const formatTick = kind === "probability" ? (y) => `${formatNumber(100 * y, 4)}%` : undefined;
  const scales = {
    x: isCategory ? makeLabelAxis(field.name, axisLabels) : makeFieldAxis(field),
    y: makeValueAxis(`Average ${kind === "probability" ? kind : "prediction"}`, formatTick),
  };
  const missingRow = missing && ["missing", ...curves.map((c) => formatMean(c.missing.mean))];
  const missingText = missing && curves.length === 1 ? ` If it is missing: ${missingRow[1]}.` : "";
  return {
    ...card,
    description: `The average ${quantity} if every row had this value.${missingText}`,
    config: {
      type: isCategory ? "bar" : "line",
      data: { labels: isCategory ? axisLabels : undefined, datasets },
      options: { scales, interaction: { mode: "index", intersect: false } },
    },
    tooltip: {
      title: ([{ dataIndex }]) => `${field.name} = ${labels[dataIndex]}`,
      label: ({ dataset, parsed }) => `${dataset.label}: ${formatMean(parsed.y)}`,
    },
    table: [
      [field.name, ...curves.map(getQuantity)],
      ...labels.map((label, point) => [
        label,
        ...curves.map(({ mean }) => formatMean(mean[point])),
      ]),
      ...(missing ? [missingRow] : []),
    ],
  };
}

/** Return `{ label, rows, color }` for each decision, with `rows` as a set. */
function listDecisionSeries() {
  if (!fields.has("decision"))
    return [{ label: "Rows", rows: new Set(allRows), color: PALETTE[0] }];
  const bins = binCategories(fields.get("decision"), PALETTE.length);
  const isRefused = ({ rows }) => page.refused?.[rows[0]] ?? 0;
  const getOutput = (bin) => page.outputs.findIndex(({ label }) => label === bin.label);
  // The second color is orange, which means refused. More classes are ordered as their curves are.
  const getRank = bins.length === 2 ? isRefused : getOutput;
  bins.sort((a, b) => getRank(a) - getRank(b));
  return bins.map((bin, index) => ({ ...bin, rows: new Set(bin.rows), color: PALETTE[index] }));
}

export function describeDistributionChart({ field }) {
  const bins = binByWidth(field, HISTOGRAM_BIN_COUNT);
  const labels = bins.map(({ label }) => label);
  const datasets = listDecisionSeries().map(({ label, rows, color }) => ({
    label: truncateText(label, 30),
    data: bins.map((bin) => bin.rows.filter((row) => rows.has(row)).length),
    backgroundColor: color,
    categoryPercentage: 1,
    maxBarThickness: 60,
    pointStyle: "rect",
  }));
  const getUrl = ({ index }) => bins[index].filter && makeUrl("rows", bins[index].filter);
  const x = { ...makeLabelAxis(field.name, labels), stacked: true };
  const y = { ...makeValueAxis("Rows"), stacked: true };
  y.ticks.precision = 0;
  if (field.kind !== "category") Object.assign(x.ticks, { maxRotation: 0, autoSkipPadding: 12 });
  const byDecision = datasets.length > 1 ? ", by decision" : "";
  return {
    id: "distribution-chart",
    title: "Distribution",
    description: `Its values in ${formatCount(allRows.length, "row")}${byDecision}. A bar opens its rows.`,
    config: {
      type: "bar",
      data: { labels, datasets },
      options: { scales: { x, y }, interaction: { mode: "index", intersect: false } },
    },
    getUrl,
    table: [
      [field.name, ...datasets.map(({ label }) => label)],
      ...labels.map((label, index) => [
        bins[index].filter ? createElement("a", { href: getUrl({ index }) }, label) : label,
        ...datasets.map(({ data }) => data[index].toLocaleString("en")),
      ]),
    ],
  };
}
