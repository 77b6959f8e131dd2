// The text on screen, cleaned or as it came, and the sign that it goes on below.

import { $, write } from "./dom.js";
import { say } from "./words.js";

const LONG_TEXT = 400; // characters
const LINES_PX = 60;
const PAGE_SHARE = 0.75; // of the box, so that the lines which the sign hid come into view

const box = $("reading");
let item = null;
let asItCame = false;

export const cleanedOf = (leased) => leased?.cleaned ?? leased;

function drawMoreSign() {
  $("more").hidden = box.scrollHeight - box.clientHeight - box.scrollTop < 2;
}

export function drawOriginalButton() {
  $("original").hidden = !item?.cleaned;
  write($("original-word"), say(asItCame ? "showCleaned" : "showOriginal"));
}

function drawText() {
  const version = asItCame ? item : cleanedOf(item);
  $("text").textContent = version?.text ?? "";
  $("pair").textContent = version?.text_pair ?? "";
  box.classList.toggle("long", box.textContent.length > LONG_TEXT);
  box.scrollTop = 0;
  drawOriginalButton();
  drawMoreSign();
}

export function showText(leased) {
  item = leased;
  asItCame = false;
  drawText();
}

export function switchOriginal() {
  if (!item?.cleaned) return;
  asItCame = !asItCame;
  drawText();
}

// `direction` is 1 or -1.
export const scrollLines = (direction) => box.scrollBy(0, direction * LINES_PX);
export const scrollPage = (direction) => box.scrollBy(0, direction * box.clientHeight * PAGE_SHARE);

box.onscroll = drawMoreSign;
new ResizeObserver(drawMoreSign).observe(box);
$("original").onclick = switchOriginal;
$("more").onclick = () => scrollPage(1);
