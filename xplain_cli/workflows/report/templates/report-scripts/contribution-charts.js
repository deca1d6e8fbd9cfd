// The charts of one column's contributions. Each function describes a chart card.

import { binByQuantile, binCategories } from "./bins.js";
import { makeFieldAxis, makeLabelAxis, makeValueAxis, PALETTE, POINT_STYLES } from "./charts.js";
import { allRows, formatCell, getWeight, page } from "./data.js";
import { formatCount, formatSigned, truncateText } from "./format.js";
import { makeRowUrl } from "./selection.js";

const MAX_POINTS = 3000;
const COLUMN_BIN_COUNT = 8;
const PARTNER_BIN_COUNTS = { category: 4, other: 3 };
const MIN_CELL_ROWS = 5;
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

/** Return a number in [0, 1) that spreads consecutive rows evenly, and is the same every time. */
const hashRow = (row) => (row * GOLDEN_RATIO) % 1;

function computeMean(rows, values) {
  const totalWeight = rows.reduce((total, row) => total + getWeight(row), 0);
  return rows.reduce((total, row) => total + getWeight(row) * values[row], 0) / totalWeight;
}

const formatMean = (mean) => (Number.isNaN(mean) ? "too few rows" : formatSigned(mean));

function getQuantity({ output }) {
  return page.contributions.outputs[output]?.quantity ?? "prediction that each row's view explains";
}

export function describeDependenceChart(featureIndex, layer) {
  const { field } = page.features[featureIndex];
  const values = layer.values[featureIndex];
  const isCategory = field.kind === "category";
  const bins = isCategory ? binCategories(field) : binByQuantile(field, COLUMN_BIN_COUNT);
  const fraction = Math.min(MAX_POINTS / allRows.length, 1);
  const points = bins
    .flatMap(({ rows }, binIndex) =>
      rows
        .filter((row) => hashRow(row) < fraction)
        .map((row) => {
          const jitter = 0.6 * (hashRow(row) / fraction - 0.5);
          return { row, x: isCategory ? binIndex + jitter : field.values[row], y: values[row] };
        }),
    )
    .filter(({ x }) => Number.isFinite(x));
  const labels = bins.map(({ label }) => label);
  const x = isCategory ? makeLabelAxis(field.name, labels, "linear") : makeFieldAxis(field);
  const missingBin = !isCategory && bins.find(({ rows }) => Number.isNaN(field.values[rows[0]]));
  const description = [
    `What it adds to the ${getQuantity(layer)}. A dot is a row, and opens it.`,
    fraction < 1 ? ` ${formatCount(points.length, "row")} are drawn.` : "",
    missingBin
      ? ` Missing values average ${formatMean(computeMean(missingBin.rows, values))}.`
      : "",
  ].join("");
  const isDense = points.length > 500;
  const style = { backgroundColor: `${PALETTE[0]}${isDense ? "59" : "b3"}`, borderWidth: 0 };
  return {
    id: "dependence-chart",
    title: "Contribution in each row (SHAP)",
    description,
    config: {
      type: "scatter",
      data: { datasets: [{ data: points, pointRadius: isDense ? 2 : 3, hitRadius: 4, ...style }] },
      options: {
        scales: { x, y: makeValueAxis("Contribution") },
        interaction: { mode: "nearest" },
      },
    },
    tooltip: {
      title: ([{ raw }]) => `Row ${page.ids[raw.row]}`,
      label: ({ raw }) => `${field.name} = ${formatCell(field, raw.row)}: ${formatSigned(raw.y)}`,
    },
    getUrl: ({ index }) => makeRowUrl(points[index].row),
    table: [
      [field.name, "Average contribution"],
      ...bins.map(({ label, rows }) => [label, formatMean(computeMean(rows, values))]),
    ],
  };
}

export function describeInteractionChart(featureIndex, layer) {
  const card = { id: "interaction-chart", title: "Strongest interaction" };
  const partner = page.features[layer.partners[featureIndex]]?.field;
  if (!partner) {
    const description = "No other column noticeably changes what this one contributes.";
    return { ...card, description };
  }
  const { field } = page.features[featureIndex];
  const values = layer.values[featureIndex];
  const bins = binByQuantile(field, COLUMN_BIN_COUNT);
  const labels = bins.map(({ label }) => label);
  const binCount = PARTNER_BIN_COUNTS[partner.kind] ?? PARTNER_BIN_COUNTS.other;
  const datasets = binByQuantile(partner, binCount)
    .map(({ label, rows }, index) => {
      const partnerRows = new Set(rows);
      const data = bins.map((bin) => {
        const cellRows = bin.rows.filter((row) => partnerRows.has(row));
        return cellRows.length >= MIN_CELL_ROWS ? computeMean(cellRows, values) : Number.NaN;
      });
      const style = { backgroundColor: PALETTE[index], borderColor: PALETTE[index] };
      const point = { pointStyle: POINT_STYLES[index], pointRadius: 4, maxBarThickness: 40 };
      return { label: truncateText(label, 30), data, ...style, ...point };
    })
    .filter(({ data }) => data.some(Number.isFinite));
  for (const dataset of datasets) {
    // Missing values have no position on the scale, so no line leads to them.
    const isMissingBin = (index) => Number.isNaN(field.values[bins[index].rows[0]]);
    const borderColor = ({ p1DataIndex }) =>
      isMissingBin(p1DataIndex) ? "transparent" : undefined;
    dataset.segment = { borderColor };
  }
  const scales = { x: makeLabelAxis(field.name, labels), y: makeValueAxis("Average contribution") };
  return {
    ...card,
    description: `What it contributes depends most on ${partner.name}.`,
    legendTitle: partner.name,
    config: {
      type: field.kind === "category" ? "bar" : "line",
      data: { labels, datasets },
      options: { scales, interaction: { mode: "index", intersect: false } },
    },
    tooltip: {
      label: ({ dataset, raw }) => `${partner.name} ${dataset.label}: ${formatMean(raw)}`,
    },
    table: [
      [field.name, ...datasets.map(({ label }) => `${partner.name} ${label}`)],
      ...labels.map((label, index) => [
        label,
        ...datasets.map(({ data }) => formatMean(data[index])),
      ]),
    ],
  };
}
