// Whether the answers are safe: a short status, a warning if the server fails, and the answers that it refused.

import { $, element, fill, write } from "./dom.js";
import { locked } from "./server.js";
import { heldKey } from "./tab.js";
import { shortId } from "./ticket.js";
import { say, sayAnswer, sayFailure } from "./words.js";

function warning(session, failure) {
  if (failure && ![401, 403].includes(failure.status)) return `${sayFailure(failure)} ${say("kept")}`;
  if (locked) return session && heldKey() ? say("wrongKey") : "";
  return failure?.status === 403 ? sayFailure(failure) : "";
}

function status(session, { unsent, refused }, stuck) {
  const parts = [];
  if (refused.length) parts.push(say("refusedCount", refused.length));
  if (unsent.length) parts.push(say(stuck ? "unsentCount" : "saving", unsent.length));
  if (parts.length) return parts.join(" · ");
  if (stuck) return say("disconnected");
  return session?.begun ? say("saved") : "";
}

function refusalLine({ annotator, answer, refusal }) {
  const what = element("span", "said", `${shortId(answer.id)} · ${sayAnswer(answer)} · ${annotator}`);
  const why = element("span", "about", say(refusal.reason));
  const line = element("li", "", what, why);
  line.title = refusal.detail; // the server's own words, for whoever administers it
  return line;
}

export function drawNotices(session, outbox) {
  const { unsent, refused } = outbox;
  const failure = outbox.failure ?? session?.failure;
  const warningText = warning(session, failure);
  write($("alert"), warningText);
  $("alert").hidden = !warningText;
  $("alert").title = failure?.detail ?? "";

  const stuck = locked ? unsent.length > 0 : Boolean(warningText);
  write($("saving"), status(session, { unsent, refused }, stuck));
  $("saving").classList.toggle("bad", stuck || refused.length > 0);

  fill($("refusals"), refused.map(refusalLine));
  $("refused").hidden = !refused.length;
}
