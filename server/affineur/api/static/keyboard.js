// What each key does. It never depends on the text, nor on whether the search has the focus: no letter is a shortcut,
// and once something is typed every key serves the search. So typing a label's name can only look for that label.

import { $ } from "./dom.js";
import { scrollLines, scrollPage, switchOriginal } from "./reading.js";

// Characters that take two strokes, such as ê, begin with these.
const COMPOSING = ["Dead", "Process"];

const nothing = () => {};
const once = (event, action) => (event.repeat ? nothing : action); // a key that is held down answers one text

function isCharacter({ key }) {
  return [...key].length === 1 || COMPOSING.includes(key);
}

function leftToBrowser(event) {
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  const typesWithModifier = event.getModifierState("AltGraph"); // as # and @ on a French keyboard
  const pressesButton = event.target.tagName === "BUTTON" && ["Enter", " "].includes(event.key);
  const missedDigit = event.code.startsWith("Numpad") && event.key.startsWith("Arrow"); // with Shift, its 4 is a ←
  return event.isComposing || pressesButton || missedDigit || (modified && !typesWithModifier);
}

function withoutText(event) {
  return {
    ArrowLeft: once(event, () => $("undo").click()),
    ArrowRight: once(event, () => {
      if (!$("next").hidden) $("next").click();
    }),
  }[event.key];
}

function whileSearching(event, choices) {
  return {
    ArrowDown: () => choices.moveActive(1),
    ArrowUp: () => choices.moveActive(-1),
    Enter: once(event, () => choices.chooseActive()),
  }[event.key];
}

function withEmptySearch(event, choices) {
  // By character, not by position: on a French keyboard the 2 is also the é of "échange".
  if (choices.isKey(event.key)) return once(event, () => choices.pressKey(event.key));
  return {
    ArrowLeft: once(event, () => $("undo").click()),
    ArrowRight: once(event, () => $("skip").click()),
    Enter: once(event, () => $("confirm").click()),
    ArrowDown: () => scrollLines(1),
    ArrowUp: () => scrollLines(-1),
    "=": once(event, switchOriginal),
    " ": () => scrollPage(event.shiftKey ? -1 : 1),
  }[event.key];
}

function withText(event, choices) {
  const always = {
    Escape: () => choices.leaveSearch(),
    PageDown: () => scrollPage(1),
    PageUp: () => scrollPage(-1),
  };
  if (always[event.key]) return always[event.key];
  return choices.searching ? whileSearching(event, choices) : withEmptySearch(event, choices);
}

export function onKey(event, choices) {
  if ($("workspace").hidden || leftToBrowser(event)) return;
  if (event.target === $("trial")) {
    if (event.key === "Escape") $("trial").blur();
    return;
  }
  const action = $("ticket").hidden ? withoutText(event) : withText(event, choices);
  if (action) {
    event.preventDefault();
    action();
  } else if (isCharacter(event) || event.key === "Backspace") {
    $("search").focus(); // the browser then types the character there
  }
}
