// Who works in this tab. Session storage belongs to one tab and survives its reloads, so two tabs never mix names.
// The key is no cookie, so no other site can make the browser send it.

const NAME = "affineur.annotator";
const KEY = "affineur.key";

export const heldName = () => sessionStorage.getItem(NAME);
export const heldKey = () => sessionStorage.getItem(KEY);

// The last name given in this browser. A new tab offers it, and does not assume it.
export const usualName = () => localStorage.getItem(NAME) ?? "";

export function holdName(name) {
  sessionStorage.setItem(NAME, name);
  localStorage.setItem(NAME, name);
}

export function holdKey(key) {
  sessionStorage.setItem(KEY, key);
}

export function forgetAnnotator() {
  sessionStorage.removeItem(NAME);
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(NAME);
}
