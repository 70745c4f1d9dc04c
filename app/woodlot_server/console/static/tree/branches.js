// The part of a tree that has been fetched, which of it is unfolded, and where each node lies.

import { api } from "../lib/api.js";

export class Branches {
  nodes = new Map();

  constructor(path) {
    this.path = path;
  }

  /** Fetches from `query.node` down and unfolds all that comes, or all that fits in one reply. */
  async load(query) {
    const { nodes, heading, n_nodes } = await api.get(this.path, { format: "list", ...query });
    const above = [];
    for (const { depth, ...fields } of nodes) {
      const parent = above[depth - 1];
      if (!this.nodes.has(fields.id)) {
        const node = { ...fields, parent, level: parent ? parent.level + 1 : 0, children: [], isOpen: false };
        this.nodes.set(node.id, node);
        parent?.children.push(node);
      }
      if (parent) parent.isOpen = true;
      above[depth] = this.nodes.get(fields.id);
    }
    Object.assign(this, { heading, nNodes: n_nodes, root: this.nodes.get(0) });
  }

  async toggle(node) {
    if (node.children.length) node.isOpen = !node.isOpen;
    else if (!node.is_leaf) await this.load({ node: node.id, max_depth: 1 });
  }

  foldAll() {
    for (const node of this.nodes.values()) node.isOpen = node === this.root && !node.is_leaf;
  }

  /**
   * Lists the unfolded nodes in `shown`, parents first. Each tip gets a row of its own, and a split the
   * middle of its children's, with `first` and `last` the rows of all its tips. No recursion: trees get deep.
   */
  layOut() {
    Object.assign(this, { shown: [], nRows: 0, nLevels: 0 });
    for (const stack = [this.root]; stack.length;) {
      const node = stack.pop();
      this.shown.push(node);
      this.nLevels = Math.max(this.nLevels, node.level + 1);
      if (node.isOpen) stack.push(node.children[1], node.children[0]);
      else node.row = node.first = node.last = this.nRows++;
    }
    for (const node of this.shown.filter(({ isOpen }) => isOpen).reverse()) {
      const [left, right] = node.children;
      Object.assign(node, { row: (left.row + right.row) / 2, first: left.first, last: right.last });
    }
  }
}
