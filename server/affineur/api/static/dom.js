// Small parts of the document. Users' text only ever becomes a text node or an attribute's value, never markup.

import { percent } from "./words.js";

export const $ = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// Writing the same text again would lose a selection of words, and make a screen reader repeat it.
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Leaves the children alone if they would look the same, for the same reasons.
export function fill(node, children) {
  const present = node.childNodes;
  const same = children.length === present.length && children.every((child, at) => child.isEqualNode(present[at]));
  if (!same) node.replaceChildren(...children);
}

export function withProbability(node, probability) {
  node.classList.add("with-probability");
  node.style.setProperty("--share", `${probability * 100}%`);
  node.append(element("span", "probability", percent(probability)));
  return node;
}
