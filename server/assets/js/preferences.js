// User preferences, persisted in `localStorage`.

const DEFAULTS = { theme: "system", shortcuts: "on" };
const overrides = {};

export function getPreference(name) {
  try {
    return overrides[name] ?? localStorage.getItem(`chap.${name}`) ?? DEFAULTS[name];
  } catch {
    return DEFAULTS[name];
  }
}

export function setPreference(name, value) {
  overrides[name] = value;
  applyTheme();
  try {
    localStorage.setItem(`chap.${name}`, value);
  } catch {
    // If `localStorage` is blocked, the value lasts until the page is unloaded.
  }
}

export function applyTheme() {
  document.documentElement.dataset.theme = getPreference("theme");
}
