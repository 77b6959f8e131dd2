// The text on screen, and the sign that it goes on below.

import { $ } from "./dom.js";

const LONG_TEXT = 400; // characters
const LINES_PX = 60;
const PAGE_SHARE = 0.75; // of the box, so that the lines which the sign hid come into view

const box = $("reading");

function drawMoreSign() {
  $("more").hidden = box.scrollHeight - box.clientHeight - box.scrollTop < 2;
}

export function showText(item) {
  $("text").textContent = item?.text ?? "";
  $("pair").textContent = item?.text_pair ?? "";
  box.classList.toggle("long", box.textContent.length > LONG_TEXT);
  box.scrollTop = 0;
  drawMoreSign();
}

// `direction` is 1 or -1.
export const scrollLines = (direction) => box.scrollBy(0, direction * LINES_PX);
export const scrollPage = (direction) => box.scrollBy(0, direction * box.clientHeight * PAGE_SHARE);

box.onscroll = drawMoreSign;
new ResizeObserver(drawMoreSign).observe(box);
$("more").onclick = () => scrollPage(1);
