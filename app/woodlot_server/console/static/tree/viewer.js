// A tree that folds and zooms, by pointer or keyboard.

import { colour, legend } from "../charts/plot.js";
import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { action, failure } from "../lib/parts.js";
import { Branches } from "./branches.js";
import { Canvas, describe } from "./canvas.js";

const FIRST_DEPTH = 3;
const STEP = 1.4;
const MAX_LEGEND = 16;

/** With `way`, the ids from the root to a leaf, only that way is unfolded, and it is marked. */
export async function treeViewer(model, index, way = []) {
  const branches = new Branches(`${model.path}/trees/${index}`);
  await branches.load(way.length ? { max_depth: 0, highlight: way.at(-1) } : { max_depth: FIRST_DEPTH });
  const canvas = new Canvas(branches, way);
  const [tally, chosen, errors] = [h("span.muted.grow"), h("p.help.chosen"), h("div.errors")];

  function visit(node) {
    canvas.current = node;
    canvas.reveal(node);
    fill(tally, `${branches.shown.length.toLocaleString("en")} of ${count(branches.nNodes, "node")} shown`);
    fill(chosen, describe(node));
  }

  async function toggle(node) {
    await branches.toggle(node).catch((error) => fill(errors, failure(error)));
    canvas.update(node);
    visit(node);
  }

  async function unfoldAll() {
    await branches.load({});
    canvas.update();
    canvas.zoomTo(0);
    visit(canvas.current);
  }

  function foldAll() {
    branches.foldAll();
    canvas.update(branches.root, () => (canvas.zoom = 1));
    visit(branches.root);
  }

  const zoomBy = (factor, node) => canvas.zoomTo(canvas.zoom * factor, node);
  const neighbour = (node, step) => branches.shown[branches.shown.indexOf(node) + step] ?? node;
  const keys = {
    ArrowDown: (node) => visit(neighbour(node, 1)),
    ArrowUp: (node) => visit(neighbour(node, -1)),
    ArrowRight: (node) => (node.isOpen ? visit(node.children[0]) : toggle(node)),
    ArrowLeft: (node) => (node.isOpen ? toggle(node) : visit(node.parent ?? node)),
    Home: () => visit(branches.root),
    End: () => visit(branches.shown.at(-1)),
    Enter: toggle,
    " ": toggle,
    "+": (node) => zoomBy(STEP, node),
    "=": (node) => zoomBy(STEP, node),
    "-": (node) => zoomBy(1 / STEP, node),
  };
  const { element } = canvas;
  element.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (!canvas.isReadable && !"+=-".includes(event.key)) canvas.zoomTo(1, canvas.current);
    keys[event.key](canvas.current);
  });
  followPointer(canvas, {
    onZoom: zoomBy,
    onPick(node, isOnCard) {
      if (isOnCard) return toggle(node);
      if (canvas.isReadable) return;
      canvas.zoomTo(1, node);
      visit(node);
    },
  });

  // Nothing can be placed until the window has a size.
  new ResizeObserver(() => {
    if (!element.clientWidth) return;
    const isFirst = !branches.shown;
    canvas.update();
    if (!isFirst) return;
    canvas.zoomTo(Math.max(0.8, canvas.fittingZoom), branches.root);
    const start = branches.nodes.get(way.at(-1) ?? 0);
    canvas.scrollTo(start, [
      way.length ? element.clientWidth / 2 : element.clientWidth,
      element.clientHeight / 2,
    ]);
    visit(start);
  }).observe(element);

  const button = (text, label, onclick) => h("button.small", { "aria-label": label, onclick }, text);
  const hasShares = Array.isArray(branches.root.value) && model.classes?.length <= MAX_LEGEND;
  return h(
    "div.stack.snug",
    { class: way.length > 0 && "short-tree" },
    h(
      "div.row.tight",
      tally,
      h(
        "div.row.tight",
        action("Unfold all", errors, unfoldAll, { class: "small" }),
        button("Fold all", null, foldAll),
        button("−", "Zoom out", () => zoomBy(1 / STEP)),
        button("+", "Zoom in", () => zoomBy(STEP)),
        button("Fit", null, () => canvas.zoomTo(0)),
      ),
    ),
    errors,
    element,
    h(
      "div.row.apart",
      chosen,
      hasShares &&
        legend(
          model.classes.map((name, k) => ({ kind: "band solid", label: String(name), colour: colour(k) })),
        ),
    ),
    h("p.help", branches.heading),
  );
}

/** A mouse drags the sheet. Fingers and wheels scroll it by themselves, and a wheel with Ctrl zooms. */
function followPointer(canvas, { onZoom, onPick }) {
  const { element, sheet } = canvas;
  const under = ({ clientX, clientY }) => {
    const { x, y } = element.getBoundingClientRect();
    return canvas.nearest(clientX - x, clientY - y);
  };
  let [travel, isOnCard] = [0, false];
  sheet.addEventListener("pointerdown", (event) => {
    [travel, isOnCard] = [0, Boolean(event.target.closest(".node"))];
    sheet.setPointerCapture(event.pointerId);
  });
  sheet.addEventListener("pointermove", (event) => {
    if (event.pointerType !== "mouse" || !sheet.hasPointerCapture(event.pointerId)) return;
    travel += Math.hypot(event.movementX, event.movementY);
    element.scrollBy(-event.movementX, -event.movementY);
  });
  sheet.addEventListener(
    "pointerup",
    (event) => event.button === 0 && travel < 5 && onPick(under(event), isOnCard),
  );
  const onWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    onZoom(Math.exp(-Math.max(-50, Math.min(50, event.deltaY)) / 150), under(event));
  };
  element.addEventListener("wheel", onWheel, { passive: false });
}
