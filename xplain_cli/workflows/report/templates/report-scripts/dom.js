// Construction of elements. Strings become text nodes, so users' text is never parsed as markup.

export const getById = (id) => document.getElementById(id);

/** Create an element. An attribute or child that is null, undefined or false is omitted. */
export function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (isPresent(value)) element.setAttribute(name, value);
  }
  setChildren(element, ...children);
  return element;
}

/** Replace the children of `element`. Arrays are flattened. */
export function setChildren(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(2).filter(isPresent)) fragment.append(child);
  element.replaceChildren(fragment);
}

const isPresent = (value) => value !== null && value !== undefined && value !== false;

/** Isolate users' text, so that a right-to-left value cannot reorder the text around it. */
export const isolateText = (text) => createElement("bdi", {}, text);

export const createParagraph = (...children) => createElement("p", {}, ...children);

export const createNote = (...children) => createElement("p", { class: "quiet" }, ...children);

export function createCard(id, title, ...children) {
  return createElement("section", { class: "card", id }, createElement("h3", {}, title), children);
}

export function createButtonLink(id, href, text) {
  return createElement("a", { class: "button", id, href }, text);
}

/** Fill `select` with `[value, text]` pairs. */
export function setOptions(select, pairs) {
  setChildren(
    select,
    pairs.map(([value, text]) => new Option(text, value)),
  );
}

/** Call `render`, and then return the focus to the element that replaced the focused one. */
export function preserveFocus(render) {
  const { id } = document.activeElement;
  render();
  if (id && document.activeElement.id !== id) getById(id)?.focus({ preventScroll: true });
}
