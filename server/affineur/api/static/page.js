// Starts the page, signs annotators in and out, and draws everything again after each change.

import { Choices } from "./choices.js";
import { $, write } from "./dom.js";
import { onKey } from "./keyboard.js";
import { drawNotices } from "./notices.js";
import { Outbox } from "./outbox.js";
import { drawProgress, drawRecent } from "./progress.js";
import { locked } from "./server.js";
import { Session } from "./session.js";
import { forgetAnnotator, heldName, holdKey, holdName, usualName } from "./tab.js";
import { drawTicket } from "./ticket.js";
import { clearTrial, drawTrial } from "./trial.js";
import { language, say, switchLanguage } from "./words.js";

let session = null;
const choices = new Choices((answer) => session.answer(answer));
const outbox = new Outbox(() => {
  session?.followOutbox();
  draw();
});

function drawWords() {
  document.documentElement.lang = language;
  for (const node of document.querySelectorAll("[data-word]")) write(node, say(node.dataset.word));
  for (const node of document.querySelectorAll("[data-title]")) node.title = say(node.dataset.title);
  $("trial").placeholder = say("trialHelp");
}

function drawForm(form, wanted) {
  const opening = wanted && form.hidden;
  form.hidden = !wanted;
  if (!opening) return;
  form.elements[0].focus();
  form.elements[0].select();
}

function draw() {
  const working = Boolean(session) && !locked;
  drawForm($("welcome"), !session);
  drawForm($("sign-in"), Boolean(session) && locked);
  $("workspace").hidden = $("cards").hidden = !working;
  $("who").hidden = $("sign-out").hidden = !session;
  write($("who"), session?.annotator ?? "");
  drawNotices(session, outbox);
  drawTicket(session, choices);
  drawRecent(session?.done ?? [], outbox);
  drawTrial(session?.model);
  if (session) drawProgress(session);
}

// Begins this tab's session, or asks for a name if it has none.
function begin() {
  session?.close();
  session = heldName() ? new Session(heldName(), outbox, draw) : null;
  session?.refresh();
  outbox.send();
  $("name").value = usualName();
  draw();
}

// A double click is one click: its second half would answer the next text, or withdraw a second answer.
function onAnyClick(event) {
  const button = event.target.closest("button");
  if (!button || !event.detail) return; // pressed with the keyboard
  if (event.detail > 1 && !button.matches("#more, #original")) event.stopPropagation();
  button.blur(); // or Enter and Space would press it again
}

$("welcome").onsubmit = (event) => {
  event.preventDefault();
  holdName($("name").value.trim());
  begin();
};
$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  holdKey($("key").value.trim());
  $("key").value = "";
  session.model = null; // it lists the former key's rights
  session.resume();
};
$("sign-out").onclick = () => {
  session.close(); // while the key can still give the texts back
  forgetAnnotator();
  clearTrial();
  begin();
};
$("language").onclick = () => {
  switchLanguage();
  drawWords();
  draw();
};
$("none").onclick = () => session.answer({ none: true });
$("skip").onclick = () => session.answer({ label: null });
$("undo").onclick = () => session.undo();
$("next").onclick = () => session.advance();
$("dismiss").onclick = () => outbox.dismissRefused();

addEventListener("click", onAnyClick, { capture: true });
addEventListener("keydown", (event) => onKey(event, choices));
addEventListener("visibilitychange", () => {
  if (!document.hidden) session?.resume();
});
// Unsent answers are safe, unless the window is private. But nothing sends them until the page is opened again.
addEventListener("beforeunload", (event) => {
  if (outbox.unsent.length) event.preventDefault();
});
addEventListener("pagehide", () => session?.close());
addEventListener("pageshow", begin);
drawWords();
