// The side cards: the queue's progress, how good the model and the suggestions are, and the latest answers.

import { $, element, fill, write } from "./dom.js";
import { cleanedOf } from "./reading.js";
import { number, percent, say, sayAnswer } from "./words.js";

const RECENT = 3;
const EXCERPT = 200; // characters

function drawCounts({ labelled, pending, by_annotator }, annotator) {
  const yours = Object.hasOwn(by_annotator, annotator) ? by_annotator[annotator] : 0;
  write($("labelled"), number(labelled));
  write($("total"), say("total", number(labelled + pending)));
  write($("yours"), number(yours));
  $("progress").max = labelled + pending || 1;
  $("progress").value = labelled;
}

function drawAccuracy({ accuracy, accuracy_interval, draws }) {
  const known = accuracy !== null;
  write($("accuracy"), known ? accuracy_interval.map(percent).join("–") : "–");
  write($("interval"), known ? say("interval", number(draws)) : say("noAudit"));
}

function suggestionsNote({ source, labels_needed, accuracy, judged_on }) {
  if (source === null) return labels_needed ? say("suggestionsIn", labels_needed) : say("suggestionsSoon");
  const origin = say(source === "model" ? "fromModel" : "fromLabels");
  return `${origin} ${accuracy === null ? say("notJudged") : say("judgedOn", number(judged_on))}`;
}

function drawSuggestions(suggestions) {
  write($("suggestion-accuracy"), suggestions.accuracy === null ? "–" : percent(suggestions.accuracy));
  write($("suggestions"), suggestionsNote(suggestions));
}

export function drawProgress({ stats, model, annotator }) {
  $("progress-card").hidden = !stats;
  if (!stats) return;
  drawCounts(stats, annotator);
  drawSuggestions(stats.suggestions);
  drawAccuracy(stats.audit);
  $("model-figures").hidden = model?.task === "embedding"; // with no head, it answers nothing
}

export function drawRecent(done, outbox) {
  const lines = done.slice(-RECENT).map(({ item, answer, key }) => {
    const refused = outbox.refusalOf(key);
    const said = refused ? say("notSaved", sayAnswer(answer)) : sayAnswer(answer);
    const about = element("span", "about", cleanedOf(item).text.slice(0, EXCERPT));
    return element("li", refused ? "refused" : "", element("span", "said", said), about);
  });
  fill($("recent"), lines.reverse());
  $("no-recent").hidden = lines.length > 0;
  $("undo").disabled = !lines.length;
}
