// The texts that one page holds on lease. They are leased ahead, so that the next one never waits for the server.

import { Endpoint, call, oneAtATime } from "./server.js";

const BATCH = 10;
const REFILL_AT = 4; // texts left
const TOP_K = 9; // a probability for each number key
const RENEWALS_PER_LEASE = 3; // so that one may fail
const MAX_RENEWAL_MS = 60000; // a renewal also tells which texts were erased, or labelled elsewhere
const RETRY_MS = 5000;
const IDLE_MS = 600000; // without an answer, after which a forgotten tab keeps only the text on screen

export class Leases {
  items = []; // the first is on screen
  exhausted = false; // the server had nothing to give
  #queue; // the one that the server now serves
  #leasedFrom;
  #leaseEndpoint;
  #renewalEndpoint;
  #timer;
  #renewalMs = RETRY_MS;
  #usedAt = Date.now();
  #closed = false;

  // `unsentIds` gives the texts about which an answer is still on its way.
  constructor(annotator, unsentIds, onChange) {
    this.annotator = annotator;
    this.unsentIds = unsentIds;
    this.onChange = onChange;
    this.#leaseEndpoint = new Endpoint("queue/leases", onChange);
    this.#renewalEndpoint = new Endpoint("queue/renewals", onChange);
  }

  get #idle() {
    return Date.now() - this.#usedAt > IDLE_MS;
  }

  get low() {
    return this.items.length <= (this.#idle ? 0 : REFILL_AT);
  }

  get failure() {
    return (this.low ? this.#leaseEndpoint.failure : null) ?? this.#renewalEndpoint.failure;
  }

  advance() {
    this.#usedAt = Date.now();
    this.items.shift();
  }

  // The item is copied, so that a renewal in progress cannot take it for the lease that it had before.
  putBack(item) {
    this.#usedAt = Date.now();
    this.items = [{ ...item, lost: false }, ...this.items.filter((other) => other.id !== item.id && !other.lost)];
  }

  // Another model may bring another queue. Of the former one, only the text on screen is still asked about.
  follow(queue) {
    this.#queue = queue;
    this.#leasedFrom ??= queue;
    this.items = this.items.filter((item, at) => at === 0 || item.queue === queue);
  }

  async refill() {
    const queue = this.#queue;
    // Two queues may give one id to different texts, so the former one's answers go in first.
    const finishing = queue !== this.#leasedFrom && this.items.length + this.unsentIds().length > 0;
    if (this.#closed || !this.low || finishing) return;
    this.#leasedFrom = queue;
    const leased = await this.#leaseEndpoint.call({ annotator: this.annotator, k: BATCH, top_k: TOP_K });
    this.exhausted = leased?.items.length === 0;
    if (!leased) return;
    if (this.#closed) return this.#release(leased.items);
    const known = new Set([...this.items.map((item) => item.id), ...this.unsentIds()]);
    const fresh = leased.items.filter((item) => !known.has(item.id));
    this.items.push(...fresh.map((item) => ({ ...item, queue, lost: false })));
    if (fresh.length) this.renew(); // which tells how long a lease lasts
  }

  // Also brings the suggestions up to date.
  renew = oneAtATime(async () => {
    clearTimeout(this.#timer);
    if (this.#idle) await this.#release(this.items.splice(1));
    await this.#renewHeld();
    if (this.#closed) return;
    const delay = this.#renewalEndpoint.failure ? Math.min(this.#renewalMs, RETRY_MS) : this.#renewalMs;
    this.#timer = setTimeout(this.renew, delay);
    this.onChange();
  });

  // Gives every text back, even as the page unloads.
  close() {
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#release(this.items.splice(0));
  }

  async #renewHeld() {
    // Until its undo arrives, the server takes a text for labelled, and would call it lost.
    const unsent = this.unsentIds();
    const held = this.items.filter((item) => item.queue === this.#queue && !item.lost && !unsent.includes(item.id));
    const ids = [...new Set([...held.map((item) => item.id), ...unsent])];
    if (this.#closed || !ids.length) {
      this.#renewalEndpoint.failure = null;
      return;
    }
    const renewal = await this.#renewalEndpoint.call({ annotator: this.annotator, ids, top_k: TOP_K });
    if (!renewal) return;
    this.#renewalMs = Math.min((renewal.lease_seconds * 1000) / RENEWALS_PER_LEASE, MAX_RENEWAL_MS);
    const tops = new Map(Object.entries(renewal.top));
    for (const item of held) {
      item.lost = renewal.lost.includes(item.id);
      item.top = tops.get(item.id) ?? item.top;
    }
    // The text on screen keeps its place, or a key meant for it would answer the next.
    this.items = this.items.filter((item, at) => at === 0 || !item.lost);
  }

  async #release(items) {
    const body = { annotator: this.annotator, ids: items.map((item) => item.id) };
    if (items.length) await call("queue/releases", body, { keepalive: true }); // if this fails, they expire
  }
}
