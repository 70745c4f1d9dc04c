// One model's versions side by side, and the moves of its production alias.

import { api, isAdmin } from "../lib/api.js";
import { fill, h, reload } from "../lib/dom.js";
import { count, when } from "../lib/format.js";
import { action, card, confirm, link, pageHead, region, table, unlessReplacing } from "../lib/parts.js";
import { comparison } from "../model/comparison.js";
import { aliasBadge, PRODUCTION } from "./models.js";

const SIDE_BY_SIDE = 5;

export const exportButtons = (ref, errors, kind) =>
  Object.entries({ woodlot: "Export", onnx: kind === "small" ? "ONNX" : "Export ONNX" }).map(
    ([format, text]) =>
      action(text, errors, () => api.download(`models/${ref}/export`, { format }), {
        class: kind,
        title: `Download in the ${format} format`,
      }),
  );

export function promoteButton({ name, version, aliases, features }, errors, kind) {
  async function promote() {
    const known = new Set((await api.get(`models/${name}`)).features);
    const added = features.filter((column) => !known.has(column));
    const needs = added.length ? ` They will also need these columns: ${added.join(", ")}.` : "";
    const detail = `From now on, requests for ${name} are answered by version ${version}.${needs}`;
    if (!(await confirm(`Promote version ${version}?`, detail, "Promote", null))) return;
    await unlessReplacing((force) => api.put(`models/${name}/aliases/${PRODUCTION}`, { version, force }));
    reload();
  }
  return isAdmin() && !aliases.includes(PRODUCTION) && action("Promote", errors, promote, { class: kind });
}

export async function versionsPage(name) {
  const path = `models/${name}/versions`;
  const [versions, written] = await Promise.all([api.all(path), api.all(path, api.getWritten)]);
  const params = new Map(written.map(({ version, params }) => [Number(version), params]));
  for (const version of versions.reverse()) version.params = params.get(version.version) ?? {};
  const live = versions.find(({ aliases }) => aliases.includes(PRODUCTION));
  const errors = h("div.errors");

  const remove =
    ({ version }) =>
    async () => {
      if (!(await confirm(`Delete version ${version} of ${name}?`, "This cannot be undone.", "Delete")))
        return;
      await api.delete(`models/${name}@${version}`);
      if (versions.length > 1) reload();
      else location.hash = "#/models";
    };
  const title = (one) =>
    h(
      "div.row",
      link(`#/models/${name}/${one.version}`, `Version ${one.version}`),
      one.aliases.map((alias) => aliasBadge(alias)),
    );
  const actions = (one) =>
    h(
      "div.row.tight",
      promoteButton(one, errors, "small"),
      exportButtons(`${name}@${one.version}`, errors, "small"),
      isAdmin() && action("Delete", errors, remove(one), { class: "small danger" }),
    );

  const shown = h("div.stack");
  const others = versions.filter((one) => one !== live);
  function show(first) {
    // The production version stays in view: it is the one to beat.
    const page = [live ?? [], others.slice(first, first + SIDE_BY_SIDE)].flat();
    const turn = (text, to) => h("button", { onclick: () => show(to).querySelector("a").focus() }, text);
    const turns = [
      first > 0 && turn("Newer", first - SIDE_BY_SIDE),
      first + SIDE_BY_SIDE < others.length && turn("Older", first + SIDE_BY_SIDE),
    ];
    return fill(shown, comparison(page, title, actions), turns.some(Boolean) && h("div.row.end", turns));
  }

  const serving = live
    ? `version ${live.version} is in production`
    : "none is in production, so requests go to the newest";
  return [
    pageHead({
      back: ["#/models", "Models"],
      title: name,
      detail: `${count(versions.length, "version")}; ${serving}.`,
    }),
    errors,
    card({ title: "Versions", detail: "Parameters are shown where they differ." }, show(0)),
    live && moves(name),
  ];
}

function moves(name) {
  const [path, errors] = [`models/${name}/aliases/${PRODUCTION}`, h("div.errors")];
  async function rollBack() {
    const detail = `Requests for ${name} go back to the version that was in production before.`;
    if (!(await confirm("Roll back?", detail, "Roll back", null))) return;
    await api.post(`${path}/rollback`);
    reload();
  }
  const verbs = { set: "Promoted version", rollback: "Rolled back to version", delete: "Removed the alias" };
  const row = (move) => [
    `${verbs[move.action]} ${move.version ?? ""}`,
    move.moved_by,
    h("span.muted", when(move.moved_at)),
  ];
  const list = region(async () =>
    table(["Move", "By", "When"], (await api.get(`${path}/history`, { limit: 20 })).items.map(row)),
  );
  const actions = isAdmin() && action("Roll back", errors, rollBack);
  return card(
    { title: "Production history", detail: "The latest moves, newest first.", actions },
    errors,
    list,
  );
}
