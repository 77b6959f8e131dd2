// The page's words, in the annotator's language.

import { ENGLISH } from "./english.js";
import { FRENCH } from "./french.js";

const WORDS = { en: ENGLISH, fr: FRENCH };
const STORED = "affineur.language";

export let language = localStorage.getItem(STORED) ?? (navigator.language.startsWith("fr") ? "fr" : "en");

export function switchLanguage() {
  language = language === "fr" ? "en" : "fr";
  localStorage.setItem(STORED, language);
}

export function say(name, ...values) {
  const words = WORDS[language][name];
  return typeof words === "function" ? words(...values) : words;
}

export function sayAnswer({ label, none, undo }) {
  if (undo) return say("undone");
  if (none) return say("none");
  return label === null ? say("skipped") : [label].flat().join(", ");
}

// The server explains itself in English only, so a failure is told by its status.
export function sayFailure({ status }) {
  const name = { 0: "offline", 403: "forbidden", 429: "overloaded", 503: "unavailable" }[status];
  return name ? say(name) : say("failed", status);
}

export const number = (value) => value.toLocaleString(language);
export const percent = (share) => share.toLocaleString(language, { style: "percent" });
