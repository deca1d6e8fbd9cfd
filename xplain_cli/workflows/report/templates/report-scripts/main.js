// The entry point, which displays the view that the URL names.

import { initializeColumnsView, renderColumnsView } from "./columns-view.js";
import { getById, preserveFocus } from "./dom.js";
import { initializeFigureDialog } from "./figure-dialog.js";
import { readRoute } from "./router.js";
import { initializeRowView, renderRowView } from "./row-view.js";
import { initializeRowsView, renderRowsView } from "./rows-view.js";

const renderers = { columns: renderColumnsView, rows: renderRowsView, row: renderRowView };
const sections = [...document.querySelectorAll("[data-view]")];
const reportTitle = document.title;
/** The scroll position of each URL that was left, for Back. */
const scrollPositions = new Map();
let current = { section: null, hash: null };

/** A fragment that names no view may be the id of an element, as in `#lime`. */
function resolveRoute() {
  const { view, parameters } = readRoute();
  const namedSection = sections.find(({ dataset }) => dataset.view === view);
  const target = getById(namedSection ? parameters.get("section") : view);
  const section = namedSection ?? target?.closest("[data-view]") ?? sections[0];
  return { section, parameters, target };
}

function renderRoute() {
  const { section, parameters, target } = resolveRoute();
  const { view } = section.dataset;
  const previous = current;
  scrollPositions.set(previous.hash, scrollY);
  current = { section, hash: location.hash };
  for (const other of sections) other.hidden = other !== section;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
  }
  preserveFocus(() => renderers[view]?.(parameters));
  const heading = section.querySelector("h2");
  document.title = view === "overview" ? reportTitle : `${heading.textContent} · ${reportTitle}`;
  if (target) {
    target.tabIndex = -1;
    target.scrollIntoView();
    target.focus({ preventScroll: true });
  } else if (previous.section && (section !== previous.section || !renderers[view])) {
    heading.focus({ preventScroll: true });
    scrollTo(0, scrollPositions.get(location.hash) ?? 0);
  }
}

history.scrollRestoration = "manual";
initializeColumnsView();
initializeRowsView();
initializeRowView();
initializeFigureDialog();
addEventListener("hashchange", renderRoute);
// A link to the current URL fires no hashchange.
addEventListener("click", ({ target }) => {
  if (target.closest("a")?.hash === location.hash) renderRoute();
});
renderRoute();
