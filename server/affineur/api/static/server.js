// Calls to /v1, and what went wrong with them.

import { heldKey } from "./tab.js";

const SILENCE_MS = 4000; // after which the annotator is warned, while the call goes on
export const TIMEOUT_MS = 30000;

// A failure is {status, detail}. The status is 0 unless Affineur itself answered: a proxy's 404 refuses nothing.
const NO_ANSWER = { status: 0, detail: "" };

// Whether the server wants a key, or another one.
export let locked = false;

async function send(path, body, options) {
  const key = heldKey();
  const response = await fetch(`v1/${path}`, {
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
    cache: "no-store",
    signal: AbortSignal.timeout(TIMEOUT_MS),
    ...options,
  });
  const content = await response.json();
  if (key === heldKey() && path.startsWith("queue/")) {
    locked = response.status === 401 || (response.status === 403 && Boolean(key));
  }
  if (response.ok) return { content, failure: null };
  const fromAffineur = response.headers.get("Content-Type") === "application/problem+json";
  return { content: null, failure: fromAffineur ? { status: response.status, detail: content.detail } : NO_ANSWER };
}

// Resolves to {content, failure}, one of which is null.
export function call(path, body, options) {
  return send(path, body, options).catch(() => ({ content: null, failure: NO_ANSWER }));
}

// A route that is called again and again. It keeps its own last failure, which no other route's success clears.
export class Endpoint {
  failure = null;

  constructor(path, onChange) {
    this.path = path;
    this.onChange = onChange;
  }

  // Resolves to the response's content, or to null.
  async call(body) {
    const warning = setTimeout(() => {
      this.failure = NO_ANSWER;
      this.onChange();
    }, SILENCE_MS);
    const { content, failure } = await call(this.path, body);
    clearTimeout(warning);
    this.failure = failure;
    return content;
  }
}

// Wraps async work so that it never overlaps itself. Calls that come during a run cause one more run.
export function oneAtATime(work) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        await work();
      }
    } finally {
      running = false;
    }
  };
}
