// One annotator's visit: the texts on lease, the answers given, and what the server says of the queue and the model.

import { Leases } from "./leases.js";
import { Endpoint, oneAtATime } from "./server.js";

const POLL_MS = 5000;

// When this changes, the suggestions that came with the waiting texts are out of date.
const suggestionBasis = (stats) => JSON.stringify([stats.queue, stats.labels, stats.suggestions.source]);

export class Session {
  done = []; // {item, answer, key in the outbox}, from the oldest
  begun = false; // whether anything was answered, even if it is undone
  stats = null;
  model = null;
  #tasks = new Map(); // the last stats of each queue: after a change of model, a leased text may be of the former one
  #statsEndpoint;
  #modelEndpoint;
  #timer;
  #sending = false;
  #undoing = false;

  constructor(annotator, outbox, onChange) {
    this.annotator = annotator;
    this.outbox = outbox;
    this.onChange = onChange;
    this.leases = new Leases(annotator, () => this.#unsentIds(), onChange);
    this.#statsEndpoint = new Endpoint("queue/stats", onChange);
    this.#modelEndpoint = new Endpoint("model", onChange);
    this.#timer = setInterval(() => {
      if (!document.hidden) this.refresh();
    }, POLL_MS);
  }

  get item() {
    return this.leases.items[0] ?? null;
  }

  get failure() {
    return this.#statsEndpoint.failure ?? this.leases.failure;
  }

  // Gives {labels, multi_label}, as they now are in the text's own queue.
  taskOf(item) {
    return this.#tasks.get(item.queue);
  }

  // `answer` is {label}, {none: true}, or {label: null} to skip.
  answer(answer) {
    const { item } = this;
    const key = this.#send({ id: item.id, ...answer }); // first: should the storage fail, the text stays on screen
    this.done.push({ item, answer, key });
    this.advance();
  }

  advance() {
    this.leases.advance();
    if (this.leases.low) this.refresh();
    this.onChange();
  }

  undo() {
    const last = this.done.at(-1);
    if (!last) return;
    const refusal = this.outbox.refusalOf(last.key);
    const onServer = !refusal || refusal.reason === "superseded"; // which stays in the text's history
    if (onServer) this.#send({ id: last.item.id, undo: true });
    if (refusal) this.outbox.remove(last.key);
    this.#undoing ||= onServer;
    this.done.pop();
    this.leases.putBack(last.item);
    this.onChange();
  }

  // Once this annotator's answers are all in, whichever tab sent them, the figures have changed.
  followOutbox() {
    if (!this.#sending || this.#unsentIds().length) return;
    if (this.#undoing) this.leases.renew(); // somebody may have taken the text since it was skipped
    this.#sending = false;
    this.#undoing = false;
    this.refresh();
  }

  // Catches up after a pause: a tab that was hidden, or a key that was refused.
  resume() {
    this.leases.renew();
    this.refresh();
  }

  refresh = oneAtATime(async () => {
    const stats = await this.#statsEndpoint.call();
    if (stats) await this.#follow(stats);
    this.onChange();
  });

  close() {
    clearInterval(this.#timer);
    this.leases.close();
  }

  async #follow(stats) {
    const before = this.stats ?? stats;
    this.stats = stats;
    this.#tasks.set(stats.queue, stats);
    this.leases.follow(stats.queue);
    this.onChange();
    if (suggestionBasis(before) !== suggestionBasis(stats)) this.leases.renew();
    await this.leases.refill();
    this.onChange();
    if (!this.model || before.model !== stats.model) this.model = await this.#modelEndpoint.call();
  }

  #send(answer) {
    this.begun = true;
    this.#sending = true;
    return this.outbox.add(this.annotator, answer);
  }

  #unsentIds() {
    const mine = this.outbox.unsent.filter((entry) => entry.annotator === this.annotator);
    return mine.map((entry) => entry.answer.id);
  }
}
