// Trying the model on any text. /v1/uncertainty answers as /v1/classify does at full depth, and is never collected.

import { $, element, fill, withProbability } from "./dom.js";
import { call } from "./server.js";
import { say, sayFailure } from "./words.js";

const TYPING_MS = 250;

let outcome = null; // of the call about the text in the box
let typing;

function lines() {
  if (!outcome) return [];
  if (outcome.failure) return [element("p", "note", sayFailure(outcome.failure))];
  const [{ top, needs_review }] = outcome.content.ranked;
  const labels = top.map(({ label, probability }) => withProbability(element("div", "", label), probability));
  return needs_review ? [...labels, element("p", "note", say("needsReview"))] : labels;
}

async function tryModel() {
  const text = $("trial").value;
  const answered = text.trim() ? await call("uncertainty", { texts: [text] }) : null;
  if (text !== $("trial").value) return;
  outcome = answered;
  fill($("trial-result"), lines());
}

// `model` is what GET /v1/model gave, if anything.
export function drawTrial(model) {
  const works = model?.rights.includes("classify") && model.task !== "embedding";
  $("trial-card").hidden = !works;
  fill($("trial-result"), lines());
}

export function clearTrial() {
  $("trial").value = "";
  outcome = null;
}

$("trial").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(tryModel, TYPING_MS);
};
