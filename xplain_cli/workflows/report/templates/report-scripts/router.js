// The page's state, which is all in the URL's fragment: `#VIEW?NAME=VALUE&…`.

/** Return `{ view, parameters }` for the current URL. */
export function readRoute() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { view: view || "overview", parameters: new URLSearchParams(query) };
}

/** Return the URL of `view` with `parameters` and `changes`. A change to null removes a name. */
export function makeUrl(view, parameters, changes = {}) {
  const merged = new URLSearchParams(parameters);
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) merged.delete(name);
    else merged.set(name, value);
  }
  const query = merged.toString().replaceAll("%3A", ":");
  return query ? `#${view}?${query}` : `#${view}`;
}

/** Change the current view's parameters. With `replace`, no history entry is added. */
export function updateRoute(changes, { replace = false } = {}) {
  const { view, parameters } = readRoute();
  const url = makeUrl(view, parameters, changes);
  if (replace) location.replace(url);
  else location.assign(url);
}
