// One row's contributions as bars, with their legend.

import { formatCell, page } from "./data.js";
import { createCard, createElement, createNote, isolateText } from "./dom.js";
import { formatAmount, formatCount, formatSigned, truncateText } from "./format.js";
import { rankContributions } from "./reasons.js";
import { makeUrl } from "./router.js";

const MAX_UNFOLDED_BARS = 25;

/** Return `{ sign, color, text }` for each direction. Orange is toward refusal, or else upward. */
function describeDirections({ adverseSign, quantity }) {
  const orangeSign = adverseSign || 1;
  const outcomes = page.task === "anomaly" ? ["flagging", "passing"] : ["refusal", "acceptance"];
  return [-1, 1].map((sign) => {
    const isOrange = sign === orangeSign;
    const movement = `${sign > 0 ? "Raises" : "Lowers"} the ${quantity}`;
    const text = adverseSign ? `Toward ${outcomes[isOrange ? 0 : 1]}` : movement;
    return { sign, color: isOrange ? "orange" : "blue", text };
  });
}

function createBar(row, { index, value }, maxMagnitude, directions) {
  const { field, isMeasured } = page.features[index];
  const fill = createElement("i", { class: directions[value > 0 ? 1 : 0].color });
  fill.style.width = `${(50 * Math.abs(value)) / maxMagnitude}%`;
  fill.style[value > 0 ? "left" : "right"] = "50%";
  const valueText = truncateText(formatCell(field, row), 60);
  return createElement(
    "a",
    { href: makeUrl("columns", { column: field.name }) },
    createElement("span", {}, isolateText(field.name), " = ", isolateText(valueText)),
    createElement("span", { class: "track signed" }, fill),
    createElement("span", {}, isMeasured || value ? formatSigned(value) : "not measured"),
  );
}

const sumValues = (entries) => entries.reduce((total, { value }) => total + value, 0);

/** `outputSelect` is the control that chooses another output, or false. */
export function createContributionsCard(row, output, outputSelect) {
  const { outputs, reference, isExact } = page.contributions;
  const { baseValue, quantity } = outputs[output];
  const directions = describeDirections(outputs[output]);
  const ranked = rankContributions(row, output);
  const createBars = (entries) =>
    createElement(
      "div",
      { class: "bars" },
      entries.map((entry) => createBar(row, entry, Math.abs(ranked[0].value) || 1, directions)),
    );
  const folded = ranked.slice(MAX_UNFOLDED_BARS);
  const foldedText = `${formatCount(folded.length, "more column")}, together`;
  const legend = directions.map(({ color, text }) =>
    createElement("span", {}, createElement("i", { class: color }), text),
  );
  return createCard(
    "contributions",
    "What each column contributes",
    outputSelect,
    createElement("p", { class: "legend" }, legend),
    createBars(ranked.slice(0, MAX_UNFOLDED_BARS)),
    folded.length > 0 &&
      createElement(
        "details",
        {},
        createElement("summary", {}, `${foldedText} ${formatSigned(sumValues(folded))}`),
        createBars(folded),
      ),
    createNote(
      `The ${quantity} averages ${formatAmount(baseValue)} over ${reference}. These ` +
        `${isExact ? "" : "estimated "}contributions take it to ` +
        `${formatAmount(baseValue + sumValues(ranked))}. The reasons use the same reference.`,
    ),
  );
}
