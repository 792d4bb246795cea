// The address bar holds the reader's place: the page, its filters and the position in its list.

/**
 * A device's token or endpoint is a secret. It is kept beside the address, in the history's entry, so that Back and a
 * reload keep it, while a copied link and the list of visited pages do not show it.
 */
const SECRET_PARAMETER = "address";

export function readAddress() {
  const parts = /^#\/([^/?]+)\/?([^?]+)?(\?.*)?/.exec(location.hash) ?? [];
  const [, section = "broadcasts", id = "", search = ""] = parts;
  const query = new URLSearchParams(search);
  if (history.state?.secret) query.set(SECRET_PARAMETER, history.state.secret);
  return { section, id, query };
}

/**
 * @param {string} path Such as `#/audit`.
 * @param {URLSearchParams} query
 * @param {boolean} replace Whether it takes the place of the present entry in the history.
 */
function writeAddress(path, query, replace) {
  const state = { secret: query.get(SECRET_PARAMETER) };
  const shown = new URLSearchParams(query);
  shown.delete(SECRET_PARAMETER);
  const hash = shown.size > 0 ? `${path}?${shown}` : path;
  if (replace) history.replaceState(state, "", hash);
  else history.pushState(state, "", hash);
}

/**
 * Changes parameters of the open page without drawing it again.
 * @param {Record<string, string>} changes An empty value removes its parameter.
 * @param {{ replace?: boolean }} [options] With `replace`, Back does not stop at the earlier parameters.
 */
export function changeQuery(changes, { replace = false } = {}) {
  const { section, id, query } = readAddress();
  const before = query.toString();
  for (const [name, value] of Object.entries(changes)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  if (query.toString() === before) return;
  writeAddress(id ? `#/${section}/${id}` : `#/${section}`, query, replace);
}

/**
 * Shows a page afresh, even if it is the present one.
 * @param {string} path Such as `#/users`.
 * @param {Record<string, string>} [query]
 */
export function go(path, query = {}) {
  const parameters = new URLSearchParams(query);
  const isPresent = parameters.size === 0 && location.hash === path;
  writeAddress(path, parameters, isPresent);
  dispatchEvent(new PopStateEvent("popstate"));
}
