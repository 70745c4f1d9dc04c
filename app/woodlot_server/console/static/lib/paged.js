// A list from the API, a page at a time.

import { api } from "./api.js";
import { h } from "./dom.js";
import { region } from "./parts.js";

/** `show` turns a page's items into elements. `refresh` reads the same page again. */
export function paged(path, limit, show) {
  const cursors = [null];
  const turn = (text, change) => {
    const onclick = () => {
      change();
      list.refresh().then(() => list.focus());
    };
    return h("button", { onclick }, text);
  };
  const list = region(async () => {
    const { items, next } = await api.get(path, { limit, cursor: cursors.at(-1) });
    const turns = [
      cursors.length > 1 && turn("Previous", () => cursors.pop()),
      next && turn("Next", () => cursors.push(next)),
    ];
    return [await show(items), turns.some(Boolean) && h("div.row.end", turns)];
  });
  list.tabIndex = -1;
  return list;
}
