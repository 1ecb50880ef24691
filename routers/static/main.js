// Connects the controls, and keeps the figures fresh.

import { ask, judge } from "./answer.js";
import { access, json, useKey } from "./api.js";
import { addDocuments, loadDocuments, showDocuments } from "./documents.js";
import { $ } from "./dom.js";
import { openProfile, showProfiles } from "./profiles.js";

const REFRESH_MS = 5000;

let documentsLoaded = false;

async function refresh() {
  try {
    if (!documentsLoaded) await loadDocuments();
    documentsLoaded = true;
    showProfiles(await json("GET", "stats"));
    $("gateway-error").textContent = "";
  } catch (error) {
    $("gateway-error").textContent = error.message;
  }
}

async function keepFresh() {
  if (!document.hidden && $("key-form").hidden) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

function showKeyForm(shown) {
  $("key-form").hidden = !shown;
  $("key-toggle").ariaExpanded = String(shown);
  if (shown) $("key").focus();
}

function on(target, type, handle) {
  target.addEventListener(type, (event) => {
    event.preventDefault();
    handle(event);
  });
}

on(access, "denied", () => showKeyForm(true));
on($("key-toggle"), "click", () => showKeyForm($("key-form").hidden));
on($("key-form"), "submit", () => {
  useKey($("key").value.trim());
  $("key").value = "";
  showKeyForm(false);
  $("question").focus();
  refresh();
});

on($("ask"), "submit", () => ask($("question").value, $("profile").value || null).then(refresh));
on($("profile"), "change", () => openProfile($("profile").value));
for (const suggestion of $("suggestions").children) {
  on(suggestion, "click", () => {
    $("question").value = suggestion.textContent;
    $("ask").requestSubmit();
  });
}
for (const thumb of document.querySelectorAll(".verdict button")) {
  on(thumb, "click", () => judge(thumb).then(refresh));
}

on($("find"), "input", showDocuments);
on($("add"), "click", () => $("files").click());
on($("files"), "change", () => {
  addDocuments([...$("files").files]);
  $("files").value = ""; // so that the same file can be chosen again
});
on($("documents-card"), "dragover", () => {});
on($("documents-card"), "drop", (event) => addDocuments([...event.dataTransfer.files]));

document.addEventListener("visibilitychange", () => document.hidden || refresh());
keepFresh();
