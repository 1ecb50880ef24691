// Listing, adding and removing documents.

import { json } from "./api.js";
import { $, el } from "./dom.js";
import { count, whole } from "./numbers.js";

const MOST_SHOWN = 20;
const SAMPLES = ["retention.md", "security.html"]; // those that the suggested questions are about

let documents = [];

const pathOf = (name) => `documents/${name.split("/").map(encodeURIComponent).join("/")}`;
const exists = (name) => documents.some((document) => document.name === name);

export async function loadDocuments() {
  ({ documents } = await json("GET", "documents"));
  $("suggestions").hidden = !SAMPLES.every(exists);
  showDocuments();
}

export function showDocuments() {
  const wanted = $("find").value.trim().toLowerCase();
  const found = documents.filter(({ name }) => name.toLowerCase().includes(wanted));
  const shown = found.slice(0, MOST_SHOWN);
  $("find").hidden = documents.length <= MOST_SHOWN && !wanted;
  $("documents").replaceChildren(...shown.map(item));
  $("documents-note").textContent =
    shown.length < documents.length
      ? `Showing ${shown.length} of ${whole(documents.length)}.`
      : "Text, Markdown, HTML, PDF and DOCX. You can also drop files here.";
}

export async function addDocuments(files) {
  $("changes").replaceChildren();
  for (const file of files) {
    if (exists(file.name) && !confirm(`Replace ${file.name}?`)) continue;
    await change("PUT", file.name, file);
  }
}

async function remove(name) {
  if (!confirm(`Remove ${name}?`)) return;
  $("changes").replaceChildren();
  $("add").focus(); // the focused button is about to go
  await change("DELETE", name);
}

async function change(method, name, file) {
  const line = el("li", "quiet", `${name}: working…`);
  $("changes").append(line);
  try {
    // Metadata that is left out is kept, so replacing a file doesn't lose its link.
    const { status, warnings = [] } = await json(method, pathOf(name), file);
    await loadDocuments();
    line.textContent = [`${name}: ${status}.`, ...warnings].join(" ");
  } catch (error) {
    line.className = "error";
    line.textContent = error.message.includes(name) ? error.message : `${name}: ${error.message}`;
  }
}

function item({ name, characters, pages }) {
  const button = el("button", "plain", "Remove");
  button.ariaLabel = `Remove ${name}`;
  button.addEventListener("click", () => remove(name));
  const size = pages ? count(pages, "page") : count(characters, "character");
  return el("li", "", el("span", "name", name), el("span", "quiet", size), button);
}
