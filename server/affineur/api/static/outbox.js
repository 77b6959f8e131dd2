// Answers that the server has not saved. They wait in local storage, so they outlast a reload, the tab and a sign-out,
// and any open tab sends them under their annotator's name. An entry holds a text's id, never the text.

import { Endpoint, TIMEOUT_MS, locked, oneAtATime } from "./server.js";

const RETRY_MS = 1500;
// The statuses that the same answer would meet again. After any other, it is sent anew.
const REFUSALS = { 404: "textGone", 413: "answerInvalid", 422: "answerInvalid" };

// Behind a proxy, several servers may share one origin, and so one storage.
const ENTRY = `affineur.answer:${location.pathname}:`;
const SENDER = `affineur.sender:${location.pathname}`;
const THIS_PAGE = crypto.getRandomValues(new Uint32Array(2)).join("-");

const read = (key) => JSON.parse(localStorage.getItem(key));
const write = (key, value) => localStorage.setItem(key, JSON.stringify(value));

// One page sends at a time, or an answer could arrive after its own undo. Web Locks would need HTTPS.
function claimSending() {
  const sender = read(SENDER);
  const taken = sender && sender.page !== THIS_PAGE && Math.abs(Date.now() - sender.since) < TIMEOUT_MS;
  if (!taken) write(SENDER, { page: THIS_PAGE, since: Date.now() });
  return !taken;
}

function releaseSending() {
  if (read(SENDER)?.page === THIS_PAGE) localStorage.removeItem(SENDER);
}

// Each entry is {key, order, annotator, answer, refusal}, under a key of its own: tabs never overwrite each other's.
function entries() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(ENTRY));
  const found = keys.map(read).filter(Boolean); // another tab may have just removed one
  return found.sort((a, b) => a.order - b.order);
}

function refusalIn(response, failure) {
  if (response) return response.superseded.length ? { reason: "superseded", detail: "" } : null;
  return failure.status in REFUSALS ? { reason: REFUSALS[failure.status], detail: failure.detail } : null;
}

export class Outbox {
  #endpoint;

  constructor(onChange) {
    this.onChange = onChange;
    this.#endpoint = new Endpoint("queue/labels", onChange);
    setInterval(this.send, RETRY_MS);
    addEventListener("storage", (event) => {
      if (event.key?.startsWith(ENTRY)) onChange();
    });
    addEventListener("pagehide", releaseSending);
  }

  get unsent() {
    return entries().filter((entry) => !entry.refusal);
  }

  // These stay until somebody has seen them and dismisses them.
  get refused() {
    return entries().filter((entry) => entry.refusal);
  }

  get failure() {
    return this.unsent.length ? this.#endpoint.failure : null;
  }

  // `answer` is one element of the "labels" of POST /v1/queue/labels. Returns the entry's key.
  add(annotator, answer) {
    const order = Math.max(Date.now(), (entries().at(-1)?.order ?? 0) + 1);
    const key = `${ENTRY}${order}:${THIS_PAGE}`;
    write(key, { key, order, annotator, answer, refusal: null });
    this.send();
    return key;
  }

  // Gives {reason, detail}, or null.
  refusalOf(key) {
    return read(key)?.refusal ?? null;
  }

  remove(key) {
    localStorage.removeItem(key);
  }

  dismissRefused() {
    for (const { key } of this.refused) this.remove(key);
    this.onChange();
  }

  send = oneAtATime(async () => {
    let settled = true;
    while (settled && !locked && this.unsent.length && claimSending()) {
      settled = await this.#sendOne(this.unsent[0]);
      this.onChange();
    }
    releaseSending();
  });

  // Resolves to whether the server settled the entry. A request takes effect whole or not at all, hence one in each.
  async #sendOne(entry) {
    const response = await this.#endpoint.call({ annotator: entry.annotator, labels: [entry.answer] });
    const refusal = refusalIn(response, this.#endpoint.failure);
    if (refusal) write(entry.key, { ...entry, refusal });
    else if (response) this.remove(entry.key);
    else return false;
    this.#endpoint.failure = null;
    return true;
  }
}
