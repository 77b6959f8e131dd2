// Finding a label by its name, and giving labels their number keys.

const DIGITS = [..."1234567890"];
export const NONE_KEY = "0";
const SUGGESTIONS = 5;

// "Carte_volée" and "/carte volee" both become "carte volee".
function normalise(text) {
  const plain = text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("œ", "oe");
  return plain.replace(/[^\p{L}\p{N}]+/gu, " ").trim();
}

export class LabelIndex {
  #names;

  constructor(labels, language) {
    const sorted = labels.toSorted(new Intl.Collator(language, { numeric: true }).compare);
    this.#names = sorted.map((label) => ({ label, normalised: normalise(label) }));
    this.labels = labels;
    // A digit that begins a name, as in "2fa", is needed to type that name. So it is no key in this queue.
    this.digits = DIGITS.filter((digit) => !this.#names.some(({ normalised }) => normalised.startsWith(digit)));
  }

  // Gives {labels, best}: the labels that hold every word typed, and the one that Enter chooses, if any.
  search(typed) {
    const query = normalise(typed);
    const words = query.split(" ");
    const exact = typed.trim().toLowerCase(); // it alone tells "C#" from "C++"
    const rank = ({ label, normalised }) => {
      if (label.toLowerCase() === exact) return 0;
      if (normalised === query) return 1;
      return normalised.startsWith(query) ? 2 : 3;
    };
    const found = this.#names.filter(({ normalised }) => words.every((word) => normalised.includes(word)));
    const labels = found.toSorted((a, b) => rank(a) - rank(b)).map(({ label }) => label);
    const named = query !== "" || labels[0]?.toLowerCase() === exact; // a stray ":" names nothing
    return { labels, best: named ? labels[0] : undefined };
  }
}

export class NumberKeys {
  #own = new Map(); // label -> key, kept from one text to the next

  // Gives the {label, key, probability} to show. If there are keys for all, each label has its own on every text.
  // Otherwise they go to the suggestions, in order.
  assign(index, top) {
    const keys = index.digits.filter((digit) => digit !== NONE_KEY);
    const suggested = (top ?? []).filter(({ label }) => index.labels.includes(label)); // a name may have changed since
    if (index.labels.length > keys.length) {
      return suggested.slice(0, SUGGESTIONS).map((suggestion, at) => ({ ...suggestion, key: keys[at] }));
    }
    this.#keepOwnKeys(index.labels, keys);
    const probabilities = new Map(suggested.map(({ label, probability }) => [label, probability]));
    const choices = [...this.#own].map(([label, key]) => ({ label, key, probability: probabilities.get(label) }));
    return choices.sort((a, b) => a.key - b.key);
  }

  // Labels keep the keys that they had, and new ones take those that are free.
  #keepOwnKeys(labels, keys) {
    this.#own = new Map([...this.#own].filter(([label, key]) => labels.includes(label) && keys.includes(key)));
    const used = [...this.#own.values()];
    const free = keys.filter((key) => !used.includes(key));
    for (const label of labels) {
      if (!this.#own.has(label)) this.#own.set(label, free.shift());
    }
  }
}
