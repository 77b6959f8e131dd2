// The main card: the text to label, or the reason why there is none.

import { $, write } from "./dom.js";
import { drawOriginalButton, showText } from "./reading.js";
import { say } from "./words.js";

const GENERATED_ID = /^[0-9a-f]{32}/; // of a text that came without one

let shown = null;

export const shortId = (id) => (GENERATED_ID.test(id) ? id.slice(0, 8) : id);

function whyEmpty({ item, leases, stats }) {
  if (item) return "lost";
  if (!leases.exhausted) return "loading";
  return stats.pending ? "busy" : "finished";
}

function drawEmpty(reason) {
  write($("empty-title"), say(reason));
  write($("empty-help"), say(`${reason}Help`));
  $("next").hidden = reason !== "lost";
}

function drawCaptions(item, task) {
  const audit = item.top === null;
  const question = say(task.multi_label ? "pickAll" : "pickOne");
  $("ticket").classList.toggle("audit", audit);
  write($("badge"), say(audit ? "audit" : "active"));
  write($("hint"), question);
  write($("audit-help"), audit ? say("auditHelp") : "");
  drawOriginalButton();
}

function showItem(item, session, choices) {
  shown = item;
  showText(item);
  write($("ticket-id"), item ? shortId(item.id) : "");
  if (document.activeElement !== $("trial") && item) document.activeElement.blur(); // closes a phone's keyboard
  if (item) choices.offer(item, session.taskOf(item));
  scrollTo(0, 0); // on a phone, the button that was pressed may be a screen below the text
}

// `session` is null when nobody is signed in.
export function drawTicket(session, choices) {
  const item = session?.item && !session.item.lost ? session.item : null;
  $("ticket").hidden = !item;
  $("empty").hidden = Boolean(item);
  if (item !== shown) showItem(item, session, choices);
  if (item) {
    const task = session.taskOf(item);
    drawCaptions(item, task);
    choices.follow(item, task);
    choices.caption();
  } else if (session) {
    drawEmpty(whyEmpty(session));
  }
}
