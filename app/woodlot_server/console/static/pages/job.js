import { plot } from "../charts/plot.js";
import { api, pause, Problem } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, duration, percent, when, word } from "../lib/format.js";
import { action, badge, card, failure, link, pageHead, prose, warnings } from "../lib/parts.js";
import { scoreCards } from "../model/scores.js";

const TONES = { running: "busy", succeeded: "good", failed: "bad" };
const DELAYS = {
  starting: "Woodlot is preparing its engine for this machine. That is slow only the first time.",
  elsewhere: "This server runs no jobs itself, so the job waits for a `woodlot worker`.",
};
const RECONNECT_MILLISECONDS = 1000;

export const isActive = ({ status }) => status === "queued" || status === "running";
export const jobTitle = ({ kind, model }) =>
  `${word(kind)} ${kind === "batch_prediction" ? "with " : ""}${model ?? ""}`;
export const statusBadge = ({ status }) => badge(status, TONES[status]);
export const progressBar = ({ progress }) => h("progress", { value: progress, "aria-label": "Progress" });

const whileStarting = (error) => (error.status === 503 ? "starting" : Promise.reject(error));

export async function jobPage(id) {
  const job = await api.get(`jobs/${id}`);
  const curve = h("div.region");
  const showCurve = (points) =>
    fill(
      curve,
      points.length > 1 &&
        card(
          { title: "Loss", detail: "As training reports it, round by round. It starts again with each fit." },
          plot({
            x: { label: "Round", kind: "whole" },
            y: { label: "Loss" },
            series: [{ points }],
            height: 300,
          }),
        ),
    );
  const head = pageHead({
    back: ["#/jobs", "Jobs"],
    title: jobTitle(job),
    detail: `Submitted ${when(job.created_at)}`,
  });
  return h("div.narrow.stack.loose", head, h("div.card", jobStatus(job, showCurve)), curve);
}

/** A job's progress and then its outcome, kept up to date. */
export function jobStatus(job, onCurve) {
  const [state, detail, body, errors] = [
    h("span", { role: "status" }),
    h("span.muted.grow"),
    h("div.stack"),
    h("div.errors"),
  ];
  const cancel = action("Cancel the job", errors, () => api.post(`jobs/${job.id}/cancel`));

  let delay;

  function show() {
    if (state.textContent !== job.status) fill(state, statusBadge(job));
    const took = job.started_at && duration(job.started_at, job.ended_at);
    const words = { queued: "Waiting for a worker", running: `${percent(job.progress)} · ${took}` };
    fill(detail, words[job.status] ?? (took && `after ${took}`));
    cancel.hidden = !isActive(job);
    const isDelayed = job.status === "queued" || (delay === "starting" && !job.progress);
    const excuse = isDelayed && delay in DELAYS && h("p.help", prose(DELAYS[delay]));
    fill(body, isActive(job) ? [progressBar(job), excuse] : outcome(job, errors));
  }

  async function follow() {
    try {
      if (isActive(job)) delay = await api.readiness().then(({ training }) => training, whileStarting);
      for await (job of api.events(`jobs/${job.id}/events`)) {
        fill(errors);
        show();
        onCurve?.(job.curve);
      }
    } catch (error) {
      fill(errors, failure(error));
      if (!(error instanceof Problem) || error.status < 500) return;
    }
    if (isActive(job)) pause(RECONNECT_MILLISECONDS).then(follow);
  }

  show();
  follow();
  return h("div.stack", h("div.row", state, detail, cancel), body, errors);
}

function outcome({ id, kind, status, result, error }, errors) {
  if (status === "cancelled") return h("p", "The job was cancelled, and left nothing behind.");
  if (error) return h("p.notice.error", prose(error.detail));
  const page = `#/models/${result.model}/${result.version}`;
  const parts = {
    training: () => [
      h("p", `Version ${result.version} of ${result.model} is ready.`),
      h("div.row", link(page, "See the model", "button primary"), link(`${page}/try`, "Try it", "button")),
    ],
    evaluation: () => result.metrics && scoreCards(result.metrics),
    batch_prediction: () => [
      h("p", `${count(result.n_rows, "row")} scored by version ${result.version}.`),
      h(
        "div.row",
        action("Download the predictions", errors, () => api.download(`jobs/${id}/output`), {
          class: "primary",
        }),
      ),
    ],
  };
  return [parts[kind]?.(), warnings(result.warnings ?? [])];
}
