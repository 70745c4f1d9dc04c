// Shows the page that the address names. A page is an async function from its path's parts to elements.

import { api, leavePage, signOut } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { empty, failure, link, spinner } from "./lib/parts.js";
import { bootstrapPage } from "./pages/bootstrap.js";
import { datasetPage } from "./pages/dataset.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { modelPage } from "./pages/model.js";
import { modelsPage } from "./pages/models.js";
import { signInPage } from "./pages/sign-in.js";
import { startPage } from "./pages/start.js";
import { versionsPage } from "./pages/versions.js";

const PAGES = [
  [/^\/?$/, "start", startPage],
  [/^\/datasets\/([\w-]+)$/, "start", datasetPage],
  [/^\/jobs$/, "jobs", jobsPage],
  [/^\/jobs\/([\w-]+)$/, "jobs", jobPage],
  [/^\/models$/, "models", modelsPage],
  [/^\/models\/([\w-]+)$/, "models", versionsPage],
  [/^\/models\/([\w-]+)\/(\d+)(?:\/(trees|try))?$/, "models", modelPage],
  [/^\/bootstrap(?:\/([\w-]+))?$/, "bootstrap", bootstrapPage],
  [/^/, null, () => deadEnd("No such page", "The address may have been mistyped.")],
];

const main = document.querySelector("main");
const sections = document.getElementById("sections");
const signOutButton = document.getElementById("sign-out");

function deadEnd(title, detail) {
  return [h("h1", title), empty(null, detail, link("#/", "Go to the start", "button"))];
}

async function build(path) {
  const session = await api.session();
  sections.hidden = !session.scope;
  signOutButton.hidden = !(session.scope && session.uses_keys);
  if (!session.scope) return signInPage();
  const [pattern, section, page] = PAGES.find(([pattern]) => pattern.test(path));
  for (const item of sections.children) item.ariaCurrent = item.dataset.section === section ? "page" : null;
  return page(...path.match(pattern).slice(1));
}

async function show(event) {
  const signal = leavePage();
  fill(main, spinner());
  const content = await build(location.hash.slice(1)).catch((error) =>
    deadEnd("This page cannot be shown", failure(error)),
  );
  if (signal.aborted) return;
  fill(main, content);
  document.title = `${main.querySelector("h1").textContent} · Woodlot`;
  const first = main.querySelector("[autofocus]") ?? (event && main);
  first?.focus({ preventScroll: true });
}

addEventListener("hashchange", show);
// A file that is dropped beside a drop zone would otherwise replace the console.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
document.getElementById("skip").addEventListener("click", () => main.focus());
signOutButton.addEventListener("click", () => signOut().finally(show));
show();
