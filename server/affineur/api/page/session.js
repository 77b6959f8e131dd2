// One annotator's texts and answers. Texts are leased ahead and answers sent behind, so that nothing waits for the server.

const BATCH = 10;
const REFILL_AT = 4; // texts in hand
const SUGGESTIONS = 5;
const POLL_MS = 5000;
const RETRY_MS = 1500;
const TIMEOUT_MS = 45000;

let clockGap = 0; // this computer's clock may be wrong
const serverTime = () => Date.now() + clockGap;

// The key lasts as long as the tab. It is no cookie, so no other site can make the browser send it.
export const heldKey = () => sessionStorage.getItem("affineur.key");

export async function call(path, body, options = {}) {
  const headers = { "Content-Type": "application/json", ...(heldKey() && { Authorization: `Bearer ${heldKey()}` }) };
  const request = { headers, signal: AbortSignal.timeout(TIMEOUT_MS), ...options };
  const response = await fetch(`v1/${path}`, body ? { method: "POST", body: JSON.stringify(body), ...request } : request);
  clockGap = Date.parse(response.headers.get("Date")) - Date.now() || 0;
  const content = await response.json();
  if (!response.ok) throw Object.assign(new Error(content.detail), { status: response.status });
  return content;
}

export class Session {
  hand = []; // the first is on screen
  done = []; // {item, answer}, from the oldest
  outbox = []; // answers that the server has not acknowledged, in order
  stats = null;
  exhausted = false;
  trouble = null; // an error that may pass
  refusal = null; // why the server turned an answer down
  locked = false; // the server wants a key, or another one; the outbox waits
  #leasing = false;
  #sending = false;
  #closed = false;

  constructor(annotator, onChange) {
    Object.assign(this, { annotator, onChange });
    this.timer = setInterval(() => document.hidden || this.locked || this.refresh(), POLL_MS);
  }

  // `answer` is {label}, {none: true}, or {label: null} to skip.
  answer(answer) {
    const item = this.hand.shift();
    this.done.push({ item, answer });
    this.refusal = null;
    // A lease that ran out may now be somebody else's. The text on screen is never taken away: a late label is kept.
    this.hand = this.hand.filter((next) => Date.parse(next.expires_at) > serverTime());
    this.#post({ id: item.id, ...answer });
    this.#refill();
  }

  undo() {
    const last = this.done.pop();
    if (!last) return;
    this.hand = [last.item, ...this.hand.filter((item) => item.id !== last.item.id)];
    this.#post({ id: last.item.id, undo: true });
  }

  signIn(key) {
    sessionStorage.setItem("affineur.key", key);
    this.refresh();
  }

  async refresh() {
    await Promise.all([this.#refill(), this.#count()]);
  }

  // Gives the unanswered texts back, even as the page unloads.
  close() {
    this.#closed = true;
    clearInterval(this.timer);
    this.#release(this.hand.splice(0));
  }

  #release(items) {
    const body = { annotator: this.annotator, ids: items.map((item) => item.id) };
    if (items.length) call("queue/releases", body, { keepalive: true }).catch(() => {}); // they expire anyway
  }

  async #attempt(path, body) {
    try {
      const content = await call(path, body);
      [this.trouble, this.locked] = [null, false];
      return content;
    } catch (error) {
      this.trouble = error;
      this.locked = error.status === 401 || (error.status === 403 && Boolean(heldKey()));
      return null;
    }
  }

  async #count() {
    this.stats = (await this.#attempt("queue/stats")) ?? this.stats;
    this.onChange();
  }

  async #refill() {
    if (this.#leasing || this.#closed || this.hand.length > REFILL_AT) return;
    this.#leasing = true;
    const request = { annotator: this.annotator, k: BATCH, top_k: SUGGESTIONS };
    const leased = await this.#attempt("queue/leases", request);
    this.#leasing = false;
    if (leased) {
      if (this.#closed) return this.#release(leased.items);
      const known = new Set([...this.hand, ...this.outbox].map((item) => item.id));
      const fresh = leased.items.filter((item) => !known.has(item.id));
      this.hand.push(...fresh);
      this.exhausted = !fresh.length;
    }
    this.onChange();
  }

  async #post(answer) {
    this.outbox.push(answer);
    this.onChange();
    if (this.#sending) return;
    this.#sending = true;
    while (this.outbox.length) {
      const saved = await this.#attempt("queue/labels", { annotator: this.annotator, labels: [this.outbox[0]] });
      const refused = !saved && [404, 422].includes(this.trouble.status);
      if (refused) [this.refusal, this.trouble] = [this.trouble.message, null];
      if (saved || refused) this.outbox.shift();
      this.onChange();
      if (!saved && !refused) await new Promise((resume) => setTimeout(resume, RETRY_MS));
    }
    this.#sending = false;
    this.refresh();
  }
}
