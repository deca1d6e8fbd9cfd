// Enlargement of a figure in a modal dialog, which Escape or any click closes.

import { getById } from "./dom.js";

export function initializeFigureDialog() {
  const dialog = getById("figure-dialog");
  for (const button of document.querySelectorAll(".gallery button")) {
    button.addEventListener("click", () => {
      dialog.querySelector(".scrolls").replaceChildren(button.firstElementChild.cloneNode());
      dialog.showModal();
    });
  }
  dialog.addEventListener("click", () => dialog.close());
  addEventListener("hashchange", () => dialog.close());
}
