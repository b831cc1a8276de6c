// Stores a page's filters in the URL fragment, so that they survive a reload and can be shared.

export function setQueryParam(query, name, value) {
  if (value) query.set(name, value);
  else query.delete(name);
  const [path] = location.hash.split("?");
  history.replaceState(null, "", (path || "#/") + (query.size ? `?${query}` : ""));
}
