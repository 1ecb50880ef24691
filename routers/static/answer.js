// Asking, showing the answer with its decision and passages, and judging it.

import { call, events, json } from "./api.js";
import { $, el, figures } from "./dom.js";
import { highlighted } from "./highlight.js";
import { milliseconds, money, percent, small, whole } from "./numbers.js";

const REFUSALS = {
  policy: "The policy chose to refuse, without reading anything.",
  no_context: "No passage was found.",
  weak_evidence: "The passages gave too little evidence to try an answer.",
  no_answer: "The model found no answer in these passages.",
  unsupported: "The answer was withdrawn, because the passages did not support it.",
};
const thumbs = [...document.querySelectorAll(".verdict button")];

let asking;
let shownId;

export async function ask(question, profile) {
  asking?.abort();
  const { signal } = (asking = new AbortController());
  shownId = null;
  $("ask-error").textContent = $("answer").textContent = $("answer").className = "";
  $("answer").ariaBusy = "true";
  $("result-title").textContent = "Answer";
  $("details").hidden = true;
  $("result").hidden = false;
  try {
    const response = await call("POST", "answer", { question, profile, stream: true }, signal);
    for await (const [name, data] of events(response)) {
      if (name === "text") $("answer").append(data.text);
      if (name === "answer") return show(data);
      if (name === "error") throw new Error(data.error.message);
    }
    throw new Error("The answer broke off. Ask again.");
  } catch (error) {
    if (signal.aborted) return;
    $("result").hidden = true;
    $("ask-error").textContent = error.message;
  }
}

export async function judge(thumb) {
  const id = shownId;
  try {
    const { reward } = await json("POST", "feedback", { id, correct: thumb.value === "true" });
    if (id !== shownId) return;
    for (const other of thumbs) other.ariaPressed = String(other === thumb);
    $("verdict-status").textContent = `Recorded, with a reward of ${small(reward)}.`;
  } catch (error) {
    if (id === shownId) $("verdict-status").textContent = error.message;
  }
}

function show(reply) {
  shownId = reply.id;
  $("result-title").textContent = reply.refused ? "Refused" : "Answer";
  $("answer").textContent = reply.answer;
  $("answer").className = reply.refused ? "refused" : reply.answer.length < 80 ? "brief" : "";
  $("answer").ariaBusy = "false";
  $("answer-note").textContent = reply.truncated
    ? "The answer stopped at the limit on its length."
    : (REFUSALS[reply.reason] ?? "");
  $("verdict-prompt").textContent = reply.refused ? "Was refusing right?" : "Is this right?";
  $("verdict-status").textContent = "";
  for (const thumb of thumbs) thumb.ariaPressed = "false";
  $("decision").replaceChildren(...decision(reply));
  $("sources").replaceChildren(...sources(reply));
  $("details").hidden = false;
}

function decision({ decision: chosen, usage, timing }) {
  const settings = Object.entries(chosen.settings).map(([name, value]) =>
    el("li", "", el("span", "quiet", name), ` ${value}`),
  );
  const policy = `${chosen.canary ? "the canary, " : ""}${chosen.policy}`;
  const odds = `${percent(chosen.probability)} likely under ${policy}`;
  return [
    figures([
      ["Action", chosen.action],
      ["Tokens", whole(usage.total_tokens)],
      ["Cost", money(usage.cost, usage.total_tokens)],
      ["Time", milliseconds(timing.total_ms)],
    ]),
    el("p", "why", "Why: ", el("strong", "", chosen.why), el("span", "quiet", ` · ${odds}`)),
    el("ul", "tags", settings),
  ];
}

/** Passages that the answer draws on come first, and the rest are folded away. */
function sources({ sources: passages, answer, refused }) {
  const places = Map.groupBy(passages, (p) => JSON.stringify([p.document, p.page, p.heading]));
  const quotes = [...places.values()].map((group) => {
    const lines = group.map(({ text }) => el("p", "", highlighted(text, refused ? "" : answer)));
    for (const line of lines) line.dir = "auto";
    return el("figure", "", caption(group[0]), el("blockquote", "", lines));
  });
  if (!quotes.length) return [];
  const marked = quotes.filter((quote) => quote.querySelector("mark"));
  const shown = marked.length ? marked : quotes;
  const rest = quotes.filter((quote) => !shown.includes(quote));
  const folded = el("details", "", el("summary", "quiet", `${rest.length} more read`), rest);
  return [el("h3", "", "Passages"), ...shown, ...(rest.length ? [folded] : [])];
}

function caption({ document: name, heading, page, metadata }) {
  const isLink = /^https?:\/\//i.test(metadata.url ?? "");
  const title = el(isLink ? "a" : "strong", "", name);
  if (isLink) Object.assign(title, { href: metadata.url, target: "_blank", rel: "noreferrer" });
  const place = [heading, page && `page ${page}`].filter(Boolean).map((part) => ` · ${part}`);
  return el("figcaption", "", title, place);
}
