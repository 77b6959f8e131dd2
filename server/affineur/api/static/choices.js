// The labels offered for the text on screen: number keys, the search, and the ticks of a multi-label task.
// Nothing that is shown moves or goes while the text stays, so what the annotator sees is what is sent. If a label is
// renamed or merged meanwhile, the server saves its former name as the new one.

import { $, element, withProbability, write } from "./dom.js";
import { LabelIndex, NONE_KEY, NumberKeys } from "./labels.js";
import { language, number, say } from "./words.js";

const MOST_LISTED = 200; // laying out 1,000 at each keystroke would slow the typing

export class Choices {
  #numberKeys = new NumberKeys();
  #index = null;
  #multiLabel = false;
  #digits = []; // those that are keys for this text
  #keyed = [];
  #listed = []; // the labels under the search
  #unlisted = 0; // how many more match
  #active; // the one that Enter chooses
  #ticked = new Set();

  constructor(onAnswer) {
    this.onAnswer = onAnswer;
    $("search").oninput = () => this.#search();
    $("confirm").onclick = () => onAnswer({ label: [...this.#ticked] });
  }

  get searching() {
    return $("search").value !== "";
  }

  // Starts afresh, for another text.
  offer(item, task) {
    this.#reindex(task.labels);
    this.#multiLabel = task.multi_label;
    this.#digits = this.#index.digits;
    this.#keyed = this.#numberKeys.assign(this.#index, item.top);
    this.#ticked = new Set();
    $("none-key").hidden = !this.isKey(NONE_KEY);
    $("confirm").hidden = !this.#multiLabel;
    $("keyed").replaceChildren(...this.#keyed.map((choice) => this.#button(choice)));
    $("keyed").classList.toggle("all", this.#keyed.length === task.labels.length);
    this.#reset();
  }

  // New labels can be chosen at once. They go at the end of the list. Another kind of task starts afresh.
  follow(item, task) {
    if (task.multi_label !== this.#multiLabel) return this.offer(item, task);
    const before = this.#index.labels;
    if (!this.#reindex(task.labels)) return;
    this.#list(this.#matches().labels.filter((label) => !before.includes(label)));
  }

  // Writes the words again, which the language may have changed.
  caption() {
    const search = $("search");
    search.placeholder = search.ariaLabel = say("search", number(this.#index.labels.length));
    write($("no-match"), this.searching && !this.#listed.length ? say("noMatch") : "");
    write($("unlisted"), this.#unlisted ? say("unlisted", number(this.#unlisted)) : "");
    write($("confirm-word"), say("confirm", this.#ticked.size));
  }

  isKey(character) {
    return this.#digits.includes(character);
  }

  pressKey(digit) {
    const choice = this.#keyed.find(({ key }) => key === digit);
    if (choice) this.#choose(choice.label);
    else if (digit === NONE_KEY) $("none").click();
  }

  moveActive(step) {
    const count = this.#listed.length;
    const from = this.#active === undefined ? Math.min(-step, 0) : this.#listed.indexOf(this.#active);
    this.#activate(this.#listed[(from + step + count) % count]);
  }

  chooseActive() {
    if (this.#active !== undefined) this.#choose(this.#active);
  }

  leaveSearch() {
    $("search").blur();
    if (this.searching) this.#reset();
  }

  #reindex(labels) {
    const changed = JSON.stringify(labels) !== JSON.stringify(this.#index?.labels);
    if (changed) this.#index = new LabelIndex(labels, language);
    return changed;
  }

  #choose(label) {
    if (!this.#multiLabel) return this.onAnswer({ label });
    if (!this.#ticked.delete(label)) this.#ticked.add(label);
    this.leaveSearch();
    this.#drawTicks();
  }

  #reset() {
    $("search").value = "";
    this.#search();
    this.#drawTicks();
  }

  #matches() {
    const { labels, best } = this.#index.search($("search").value);
    const onKeys = this.searching ? [] : this.#keyed.map(({ label }) => label);
    return { labels: labels.filter((label) => !onKeys.includes(label)), best };
  }

  #search() {
    const { labels, best } = this.#matches();
    this.#listed = [];
    this.#unlisted = Math.max(0, labels.length - MOST_LISTED);
    $("matches").replaceChildren();
    this.#list(labels.slice(0, MOST_LISTED));
    $("matches").scrollTop = 0;
    this.#activate(best);
  }

  #list(labels) {
    const buttons = labels.map((label) => this.#button({ label }));
    for (const button of buttons) button.tabIndex = -1; // the search reaches them; Tab must not walk through 1,000
    this.#listed.push(...labels);
    $("matches").append(...buttons);
    this.caption();
  }

  #activate(label) {
    this.#active = label;
    $("matches").querySelector(".active")?.classList.remove("active");
    const button = $("matches").children[this.#listed.indexOf(label)];
    button?.classList.add("active");
    button?.scrollIntoView({ block: "nearest" });
    write($("active-name"), label ?? "");
  }

  #button({ label, key, probability }) {
    const button = element("button", "choice", element("span", "name", label));
    button.value = label;
    button.onclick = () => this.#choose(label);
    if (key) button.prepend(element("kbd", "", key));
    if (this.#multiLabel) button.ariaPressed = this.#ticked.has(label);
    return probability === undefined ? button : withProbability(button, probability);
  }

  #drawTicks() {
    $("ticked").replaceChildren(...[...this.#ticked].map((label) => this.#button({ label })));
    $("ticked").scrollTop = $("ticked").scrollHeight;
    $("confirm").disabled = !this.#ticked.size;
    for (const button of $("ticket").querySelectorAll(".choice[aria-pressed]")) {
      button.ariaPressed = this.#ticked.has(button.value);
    }
    this.caption();
  }
}
