// Draws a session, and turns keys and clicks into answers. Users' text only ever goes into textContent.

import { Session, call, heldKey } from "./session.js";
import { language, number, percent, say, switchLanguage } from "./words.js";

const KEYS = 9;
const RECENT = 3;
const LONG_TEXT = 400; // characters
const TYPING_MS = 250;

const $ = (id) => document.getElementById(id);
let session = null;
let shown = null; // the text on screen
let drawn = null; // what its labels were drawn from
let selected = new Set(); // in a multi-label task
let cursor = 0; // among the search's matches

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function weighed(node, probability) {
  node.classList.add("weighed");
  node.style.setProperty("--share", `${probability * 100}%`);
  node.append(element("span", "chance", percent(probability)));
  return node;
}

// Labels

const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();
const allLabels = () => session.stats.labels.toSorted((a, b) => a.localeCompare(b, language));

// The labels on number keys: the likeliest, or with no suggestion all of them, if they fit.
function keyed() {
  if (shown.top?.length) return shown.top;
  return session.stats.labels.length <= KEYS ? allLabels().map((label) => ({ label })) : [];
}

function matches() {
  const query = fold($("search").value);
  const rank = (label) => (fold(label) === query ? 0 : fold(label).startsWith(query) ? 1 : 2);
  const found = allLabels().filter((label) => query.split(" ").every((word) => fold(label).includes(word)));
  return found.sort((a, b) => rank(a) - rank(b));
}

function choose(label) {
  if (!session.stats.multi_label) return answer({ label });
  if (!selected.delete(label)) selected.add(label);
  leaveSearch();
}

function answer(given) {
  document.activeElement.blur(); // or Enter would press the same button for the next text
  session.answer(given);
}

function leaveSearch() {
  $("search").value = "";
  document.activeElement.blur();
  cursor = 0;
  drawLabels();
}

function choice(label, key) {
  const button = element("button", "choice", ...(key ? [element("kbd", "", key)] : []), element("span", "name", label));
  if (session.stats.multi_label) button.setAttribute("aria-pressed", selected.has(label));
  button.onclick = (event) => event.detail > 1 || choose(label); // a double click must not label two texts
  return button;
}

// Drawing

function drawLabels() {
  const buttons = keyed().map(({ label, probability }, at) => {
    const button = choice(label, at + 1);
    return probability === undefined ? button : weighed(button, probability);
  });
  $("keyed").replaceChildren(...buttons);
  $("keyed").classList.toggle("columns", !shown.top?.length);
  const found = matches().map((label) => choice(label));
  $("matches").replaceChildren(...(found.length ? found : [say("noMatch")]));
  if ($("search").value.trim() && found[cursor]) {
    found[cursor].classList.add("active");
    found[cursor].scrollIntoView({ block: "nearest" });
  }
  $("confirm").hidden = !session.stats.multi_label;
  $("confirm").disabled = !selected.size;
}

function drawTicket() {
  const item = session.stats ? (session.hand[0] ?? null) : null;
  $("ticket").hidden = !item;
  $("empty").hidden = Boolean(item);
  if (item !== shown) {
    [shown, drawn, selected, cursor, $("search").value] = [item, null, new Set(), 0, ""];
    $("reading").scrollTop = $("matches").scrollTop = 0;
  }
  if (!item) {
    const state = !session.exhausted || !session.stats ? "loading" : session.stats.pending ? "busy" : "finished";
    $("empty-title").textContent = say(state);
    $("empty-help").textContent = say(`${state}Help`) ?? "";
    return;
  }
  // Drawing again would lose a click in progress, or a selection of words.
  const basis = JSON.stringify([language, session.stats.labels]);
  if (basis === drawn) return;
  drawn = basis;
  const audit = item.top === null;
  $("ticket").classList.toggle("audit", audit);
  $("badge").textContent = say(audit ? "audit" : "active");
  $("ticket-id").textContent = /^[0-9a-f]{32}/.test(item.id) ? item.id.slice(0, 8) : item.id;
  $("text").textContent = item.text;
  $("pair").textContent = item.text_pair ?? "";
  $("reading").classList.toggle("long", $("reading").textContent.length > LONG_TEXT);
  $("hint").textContent = `${audit ? say("auditHelp") : ""} ${say(session.stats.multi_label ? "pickAll" : "pickOne")}`;
  drawLabels();
  if (!keyed().length && document.activeElement !== $("trial")) $("search").focus({ preventScroll: true });
}

function drawProgress({ labelled, pending, by_annotator, audit }) {
  $("labelled").textContent = number(labelled);
  $("total").textContent = say("total", number(labelled + pending));
  Object.assign($("progress"), { max: labelled + pending || 1, value: labelled });
  $("yours").textContent = number(new Map(Object.entries(by_annotator)).get(session.annotator) ?? 0);
  const known = audit.accuracy !== null;
  $("accuracy").textContent = known ? audit.accuracy_interval.map(percent).join("–") : "–";
  $("interval").textContent = known ? say("interval", number(audit.draws)) : say("noAudit");
}

function drawRecent() {
  const lines = session.done.slice(-RECENT).map(({ item, answer: { label, none } }) => {
    const said = none ? say("none") : label === null ? say("skipped") : [label].flat().join(", ");
    return element("li", "", element("span", "said", said), element("span", "about", item.text.slice(0, 200)));
  });
  $("recent").replaceChildren(...lines.reverse());
  $("no-recent").hidden = lines.length > 0;
  $("undo").disabled = !lines.length;
}

function draw() {
  document.documentElement.lang = language;
  const write = (node, text) => node.textContent === text || (node.textContent = text);
  for (const node of document.querySelectorAll("[data-word]")) write(node, say(node.dataset.word));
  for (const node of document.querySelectorAll("[data-title]")) node.title = say(node.dataset.title);
  for (const node of document.querySelectorAll("[data-placeholder]")) {
    node.placeholder = node.ariaLabel = say(node.dataset.placeholder, session?.stats?.labels.length ?? 0);
  }
  $("welcome").hidden = Boolean(session);
  const { trouble, refusal, outbox, locked } = session ?? {};
  $("who").hidden = $("saving").hidden = !session;
  $("desk").hidden = !session || locked;
  const asking = locked && $("sign-in").hidden;
  $("sign-in").hidden = !locked;
  if (asking) $("key").focus();
  let warning = trouble ? (trouble.status ? trouble.message : say("offline")) : refusal && say("refused", refusal);
  if (locked) warning = heldKey() && say("wrongKey");
  write($("alert"), warning ?? "");
  $("alert").hidden = !warning;
  if (!session) return;
  write($("who"), session.annotator);
  $("who").disabled = outbox.length > 0;
  write($("saving"), outbox.length ? say("saving", outbox.length) : session.done.length ? say("saved") : "");
  drawTicket();
  drawRecent();
  if (session.stats) drawProgress(session.stats);
}

// Trying the model. /v1/uncertainty gives the same answer as /v1/classify at full depth, and is never collected.

async function tryModel() {
  const text = $("trial").value;
  let lines = [];
  try {
    if (text.trim()) {
      const [result] = (await call("uncertainty", { texts: [text] })).ranked;
      lines = result.top.map(({ label, probability }) => weighed(element("div", "", label), probability));
      if (result.needs_review) lines.push(element("p", "note", say("needsReview")));
    }
  } catch (error) {
    lines = [element("p", "note", error.status ? error.message : say("offline"))];
  }
  if (text === $("trial").value) $("verdict").replaceChildren(...lines);
}

// Input

function begin(annotator) {
  session?.close();
  session = annotator ? new Session(annotator, draw) : null;
  session?.refresh();
  draw();
  if (!session) $("name").focus();
}

function onSearchKey(event) {
  const found = matches();
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step && found.length) {
    cursor = (cursor + step + found.length) % found.length;
    drawLabels();
  } else if (event.key === "Enter" && $("search").value.trim() && found[cursor]) choose(found[cursor]);
  else if (event.key === "Escape") leaveSearch();
  else if (event.key !== "/" || $("search").value) return; // typed out of habit when the search already had the focus
  event.preventDefault();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.isComposing || !session) return;
  if (session.locked) return;
  if (event.target === $("search")) return onSearchKey(event);
  if (event.target === $("trial")) return event.key === "Escape" && $("trial").blur();
  // By position, since the digits of a French keyboard need Shift.
  const digit = /^Digit(\d)$/.exec(event.code)?.[1] ?? /^\d$/.exec(event.key)?.[0];
  const key = event.key === "/" ? "/" : (digit ?? event.key.toLowerCase());
  if (key === "u") $("undo").click();
  else if (!shown) return;
  else if (key === "/") $("search").focus();
  else if (key === "s") $("skip").click();
  else if (key === "0") $("none").click();
  else if (key === digit) $("keyed").children[digit - 1]?.click();
  else if (key === "enter" && event.target.tagName !== "BUTTON") $("confirm").click();
  else return;
  event.preventDefault();
}

let typing;
$("trial").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(tryModel, TYPING_MS);
};
$("search").oninput = () => {
  cursor = 0;
  drawLabels();
};
$("none").onclick = (event) => event.detail > 1 || answer({ none: true });
$("skip").onclick = (event) => event.detail > 1 || answer({ label: null });
$("confirm").onclick = () => answer({ label: [...selected] });
$("undo").onclick = () => {
  $("undo").blur();
  session.undo();
};
$("who").onclick = () => begin(null);
$("language").onclick = () => {
  $("language").blur();
  switchLanguage();
  draw();
  tryModel();
};
$("welcome").onsubmit = (event) => {
  event.preventDefault();
  localStorage.setItem("affineur.annotator", $("name").value.trim());
  $("name").blur();
  begin($("name").value.trim());
};
$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  session.signIn($("key").value.trim());
  $("key").value = "";
};
addEventListener("keydown", onKey);
addEventListener("beforeunload", (event) => session?.outbox.length && event.preventDefault());
addEventListener("pagehide", () => session?.close());
addEventListener("pageshow", () => begin(($("name").value = localStorage.getItem("affineur.annotator") ?? "")));
