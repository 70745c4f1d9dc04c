import { pause } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, when } from "../lib/format.js";
import { paged } from "../lib/paged.js";
import { empty, link, minor, pageHead, table } from "../lib/parts.js";
import { isActive, jobTitle, progressBar, statusBadge } from "./job.js";

const REFRESH_MILLISECONDS = 1500;

function outcome(job) {
  if (isActive(job)) return progressBar(job);
  if (job.error) return h("span.muted.clamped", job.error.detail);
  const { model, version } = job.result ?? {};
  return model && link(`#/models/${model}/${version}`, `Version ${version}`, "unbroken");
}

const row = (job) => [
  link(`#/jobs/${job.id}`, jobTitle(job)),
  statusBadge(job),
  outcome(job),
  h("span.muted.unbroken", when(job.created_at)),
  job.started_at && duration(job.started_at, job.ended_at),
];

export function jobsPage() {
  let hasActive = false;
  const list = paged("jobs", 25, (jobs) => {
    hasActive = jobs.some(isActive);
    if (jobs.length)
      return h(
        "div.card",
        table(["Job", "Status", "Outcome", minor("Submitted"), minor("Took", "numeric")], jobs.map(row)),
      );
    return empty(
      "No jobs yet",
      "Training and scoring run as jobs, and show up here.",
      link("#/", "Train a model", "button primary"),
    );
  });

  async function keepFresh() {
    await pause(REFRESH_MILLISECONDS);
    if (hasActive && list.isConnected) {
      const href = list.contains(document.activeElement) && document.activeElement.getAttribute("href");
      await list.refresh();
      if (href) list.querySelector(`[href="${href}"]`)?.focus();
    }
    if (list.isConnected) keepFresh();
  }

  keepFresh();
  return [pageHead({ title: "Jobs", detail: "Newest first. A job goes on when you close its page." }), list];
}
