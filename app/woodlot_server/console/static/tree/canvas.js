// Draws a tree in a scrolling window. Only what is in view becomes elements, so its size hardly matters.

import { colour } from "../charts/plot.js";
import { extent } from "../charts/scales.js";
import { fill, h, newId, svg } from "../lib/dom.js";

const CARD = { width: 196, height: 64 };
const [COLUMN, ROW, MARGIN] = [236, 74, 20];
// Below this the cards give way to an outline of the whole tree.
const READABLE = 0.5;
const MAX_ZOOM = 1.5;

export class Canvas {
  zoom = 1;
  id = newId();

  constructor(branches, way) {
    Object.assign(this, { branches, way: new Set(way), current: branches.root });
    [this.lines, this.cards] = [svg("svg", { "aria-hidden": "true" }), h("div.tree-cards")];
    this.sheet = h("div.tree-sheet", h("div.tree-window", this.lines, this.cards));
    this.element = h(
      "div.tree",
      { role: "tree", tabindex: 0, "aria-label": "Tree", onscroll: () => this.draw() },
      this.sheet,
    );
  }

  get isReadable() {
    return this.zoom >= READABLE;
  }

  /** The sizes on screen. An outline keeps its width, or a large tree would shrink to one upright line. */
  get sizes() {
    const fitting = (this.element.clientWidth - 2 * MARGIN) / Math.max(1, this.branches.nLevels - 1);
    const column = this.isReadable
      ? COLUMN * this.zoom
      : Math.max(COLUMN * this.zoom, Math.min(fitting, COLUMN * READABLE));
    return { column, row: ROW * this.zoom, card: this.isReadable ? CARD.width * this.zoom : 0 };
  }

  get fittingZoom() {
    const { clientWidth, clientHeight } = this.element;
    const { nRows, nLevels } = this.branches;
    const width = (nLevels - 1) * COLUMN + CARD.width;
    return Math.min(1, (clientHeight - 2 * MARGIN) / (nRows * ROW), (clientWidth - 2 * MARGIN) / width);
  }

  /** Finds nodes in the window. A split slides along its branch to stay in view while any of that is. */
  locator() {
    const { column, row } = this.sizes;
    const { scrollLeft, scrollTop, clientHeight } = this.element;
    const top = Math.max(MARGIN, (clientHeight - this.branches.nRows * row) / 2) + row / 2 - scrollTop;
    const edge = row / 2 + MARGIN / 2;
    const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
    return (node) => {
      const inView = clamp(top + node.row * row, edge, clientHeight - edge);
      return [
        MARGIN + node.level * column - scrollLeft,
        clamp(inView, top + node.first * row, top + node.last * row),
      ];
    };
  }

  /** Lays the tree out again after `change`, with `node` left where it was on screen. */
  update(node = this.current, change = () => {}) {
    const before = this.branches.shown ? this.locator()(node) : [0, 0];
    change();
    this.branches.layOut();
    const { column, row, card } = this.sizes;
    const { nLevels, nRows, nodes } = this.branches;
    this.sheet.style.width = `${Math.floor((nLevels - 1) * column + card + 2 * MARGIN)}px`;
    this.sheet.style.height = `${Math.floor(nRows * row + 2 * MARGIN)}px`;
    this.range = extent([...nodes.values()].map(({ value }) => value));
    this.scrollTo(node, before);
  }

  scrollTo(node, [x, y]) {
    const { column, row } = this.sizes;
    this.element.scrollTo(MARGIN + node.level * column - x, MARGIN + (node.row + 0.5) * row - y);
    this.draw();
  }

  zoomTo(zoom, node = this.nearest(this.element.clientWidth / 2, this.element.clientHeight / 2)) {
    this.update(node, () => (this.zoom = Math.min(MAX_ZOOM, Math.max(this.fittingZoom, zoom))));
  }

  /** Scrolls as little as brings the node into view, with its children if there is room. */
  reveal(node) {
    const [x, y] = this.locator()(node);
    const { column, row, card } = this.sizes;
    const { clientWidth, clientHeight } = this.element;
    const past = (low, high, size) =>
      low < MARGIN ? low - MARGIN : Math.min(low - MARGIN, Math.max(0, high + MARGIN - size));
    this.element.scrollBy(
      past(x, x + card + (node.isOpen ? column : 0), clientWidth),
      past(y - row / 2, y + row / 2, clientHeight),
    );
    this.draw();
  }

  nearest(x, y) {
    const [locate, { card }] = [this.locator(), this.sizes];
    const distance = (node) => {
      const [left, middle] = locate(node);
      return Math.hypot(left + card / 2 - x, middle - y);
    };
    return this.branches.shown.reduce((a, b) => (distance(b) < distance(a) ? b : a));
  }

  draw() {
    const [locate, { row, card }] = [this.locator(), this.sizes];
    const { clientWidth, clientHeight } = this.element;
    const isSeen = (x1, x2, y1, y2) =>
      x2 > 0 && x1 < clientWidth && Math.max(y1, y2) > -row && Math.min(y1, y2) < clientHeight + row;
    const [cards, strokes] = [[], new Map()];
    const stroke = (kind, width, tint, d) => {
      const key = `${kind} ${width} ${tint}`;
      if (!strokes.has(key)) strokes.set(key, { kind, width, tint, d: "" });
      strokes.get(key).d += d;
    };
    for (const node of this.branches.shown) {
      const [x, y] = locate(node);
      const isInView = isSeen(x, x + card + 1, y, y);
      if (this.isReadable && (isInView || node === this.current)) cards.push(this.card(node, x, y));
      if (!this.isReadable && isInView && !node.isOpen)
        stroke("tip-dot", row < 4 ? 3 : 7, this.tint(node), `M${x} ${y}h0`);
      if (!node.parent) continue;
      const [parentX, parentY] = locate(node.parent);
      const [start, bend] = [parentX + card, (parentX + card + x) / 2];
      if (!isSeen(start, x, parentY, y)) continue;
      const width = Math.round(1 + 9 * (node.weight / this.branches.root.weight || 0));
      const curve = `M${start} ${parentY}C${bend} ${parentY} ${bend} ${y} ${x} ${y}`;
      stroke(this.way.has(node.id) ? "edge taken" : "edge", width, this.tint(node), curve);
    }
    const paths = [...strokes.values()].sort((a, b) => a.kind.localeCompare(b.kind));
    fill(
      this.lines,
      paths.map(({ kind, width, tint, d }) =>
        svg("path", { class: kind, d, "stroke-width": width, style: { "--colour": tint } }),
      ),
    );
    fill(this.cards, cards);
    Object.assign(this.sheet.firstChild.style, { width: `${clientWidth}px`, height: `${clientHeight}px` });
    this.element.setAttribute(
      "aria-activedescendant",
      this.isReadable ? `${this.id}-${this.current.id}` : "",
    );
  }

  /** The colour of the likeliest class, or a shade for how high the value is. */
  tint({ value }) {
    if (Array.isArray(value)) return colour(value.indexOf(Math.max(...value)));
    return `color-mix(in oklab, var(--rises) ${10 * Math.round(10 * this.height(value))}%, var(--falls))`;
  }

  height(value) {
    const [low, high] = this.range;
    return (value - low) / (high - low) || 0;
  }

  card(node, x, y) {
    const part = (share, tint) =>
      share > 0 && h("i", { style: { width: `${100 * share}%`, background: tint } });
    const meter = Array.isArray(node.value)
      ? node.value.map((share, k) => part(share, colour(k)))
      : part(0.04 + 0.96 * this.height(node.value), this.tint(node));
    const rule = node.parent
      ? [h("span", node.feature), " ", h("strong", node.test)]
      : h("strong", "All rows");
    return h(
      "div.node",
      {
        id: `${this.id}-${node.id}`,
        role: "treeitem",
        "data-node": node.id,
        "aria-level": node.level + 1,
        "aria-expanded": !node.is_leaf && String(node.isOpen),
        "aria-selected": String(node === this.current),
        class: this.way.has(node.id) && "taken",
        title: describe(node),
        style: {
          width: `${CARD.width}px`,
          height: `${CARD.height}px`,
          transform: `translate(${x}px, ${y - (CARD.height * this.zoom) / 2}px) scale(${this.zoom})`,
        },
      },
      h("div.rule", rule),
      h("div.node-outcome", h("span", node.outcome), h("span", node.size)),
      h("div.meter", meter),
    );
  }
}

export const describe = ({ feature, test, outcome, size }) => `${feature} ${test} → ${outcome} (${size})`;
