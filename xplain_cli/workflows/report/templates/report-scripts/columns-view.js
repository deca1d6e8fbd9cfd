// The view of one column: its effect, contributions, distribution and strongest interaction.

import { addChartCard, removeCharts } from "./charts.js";
import { describeDistributionChart, describeEffectChart } from "./column-charts.js";
import { describeDependenceChart, describeInteractionChart } from "./contribution-charts.js";
import { page, rankedFeatureIndices } from "./data.js";
import { getById, setOptions } from "./dom.js";
import { formatCount, formatPercent, truncateText } from "./format.js";
import { updateRoute } from "./router.js";

const layers = page.contributions?.layers ?? [];

export function initializeColumnsView() {
  const [columnSelect, outputSelect] = [getById("column"), getById("column-output")];
  const pairs = rankedFeatureIndices.map((index) => {
    const { field, share } = page.features[index];
    const shareText = share === null ? "" : ` (${formatPercent(share, 0)})`;
    return [field.name, truncateText(field.name, 60) + shareText];
  });
  setOptions(columnSelect, pairs);
  setOptions(
    outputSelect,
    layers.map(({ output }) => [output, page.outputs[output]?.label ?? ""]),
  );
  outputSelect.parentElement.hidden = layers.length < 2;
  columnSelect.addEventListener("change", () => updateRoute({ column: columnSelect.value }));
  outputSelect.addEventListener("change", () => updateRoute({ output: outputSelect.value }));
}

/** `name` may also be that of a dummy column, which the page shows as part of its group. */
function findFeatureIndex(name) {
  const index = page.features.findIndex(({ field }) => field.name === name);
  if (index >= 0) return index;
  const groupIndex = page.features.findIndex(({ columnNames }) => columnNames.includes(name));
  return groupIndex >= 0 ? groupIndex : rankedFeatureIndices[0];
}

function summarizeFeature(index) {
  const { field, share, typical, isMeasured } = page.features[index];
  const rank = `${rankedFeatureIndices.indexOf(index) + 1} of ${page.features.length}`;
  const missingCount = field.values.filter(Number.isNaN).length;
  return [
    share !== null && `It ranks ${rank}, with ${formatPercent(share, 0)} of the influence.`,
    !isMeasured && "It has one value in these rows, so its effect is unknown.",
    typical && `Reference rows: ${typical}.`,
    missingCount > 0 && `Missing in ${formatCount(missingCount, "row")}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** Return the layer in which the feature's contributions are largest. */
function findStrongestLayer(index) {
  const sumMagnitudes = ({ values }) => values[index].reduce((sum, x) => sum + Math.abs(x), 0);
  return layers.toSorted((a, b) => sumMagnitudes(b) - sumMagnitudes(a))[0];
}

export function renderColumnsView(parameters) {
  const index = findFeatureIndex(parameters.get("column"));
  const feature = page.features[index];
  const layer =
    layers.find(({ output }) => String(output) === parameters.get("output")) ??
    findStrongestLayer(index);
  getById("column").value = feature.field.name;
  getById("column-output").value = layer?.output;
  getById("column-heading").textContent = feature.field.name;
  getById("column-summary").textContent = summarizeFeature(index);
  const container = getById("column-charts");
  removeCharts(container);
  const cards = [
    describeEffectChart(feature, layer?.output),
    layer && describeDependenceChart(index, layer),
    describeDistributionChart(feature),
    layer && describeInteractionChart(index, layer),
  ];
  for (const card of cards.filter(Boolean)) addChartCard(container, card);
}
