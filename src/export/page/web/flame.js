// GPU time by scope or by stack, or the host's time, as a flame graph that hangs from its root.

import { button, counted, duration, element, hueOf, note, percent, text } from "./base.js";

const FLAME_ROW = 20;
const LEAST_SHARE_DRAWN = 0.001;

export function readNode(
  [name, short, isOperation, totalNs, operations, flops, bytes, children],
  parent,
) {
  const node = {
    name: text(name),
    short: text(short),
    isOperation,
    totalNs,
    operations,
    flops,
    bytes,
    parent,
  };
  node.children = children.map((child) => readNode(child, node));
  return node;
}

// The boxes of a node, of its callers above it and of all below it.
function layOut(focus) {
  const boxes = [];
  for (let node = focus.parent; node; node = node.parent)
    boxes.unshift({ node, left: 0, share: 1 });
  for (const [depth, box] of boxes.entries()) box.depth = depth;
  const place = (node, left, depth) => {
    const share = node.totalNs / focus.totalNs;
    if (share < LEAST_SHARE_DRAWN) return;
    boxes.push({ node, left, share, depth });
    let next = left;
    for (const child of node.children) {
      place(child, next, depth + 1);
      next += child.totalNs / focus.totalNs;
    }
  };
  place(focus, 0, boxes.length);
  return boxes;
}

function neighbour(boxes, box, key) {
  const row = boxes.filter(({ depth }) => depth === box.depth);
  return {
    ArrowLeft: () => row[row.indexOf(box) - 1],
    ArrowRight: () => row[row.indexOf(box) + 1],
    ArrowUp: () => boxes.find(({ node }) => node === box.node.parent),
    ArrowDown: () => boxes.find(({ node }) => node.parent === box.node),
  }[key]?.();
}

// Each tree has a label, a root and leastNs. `counts` is what its nodes count.
export function flameView(trees, counts = "operations") {
  const flame = element("div", { class: "flame" });
  const details = element("p", { class: "details code", "aria-live": "polite" });
  const remark = element("div");
  let root;

  function boxView(boxes, box) {
    const { node, left, share, depth } = box;
    const words = `${duration(node.totalNs)}, ${percent(node.totalNs / root.totalNs)}, ${counted(node.operations)} ${counts}: ${node.name}`;
    const tell = () => details.replaceChildren(words);
    const keydown = (event) => {
      if (event.key === "Escape") draw(root).focus();
      else if (event.key.startsWith("Arrow")) neighbour(boxes, box, event.key)?.view.focus();
      else return;
      event.preventDefault();
    };
    const style = `left: ${100 * left}%; width: ${100 * share}%; top: ${depth * FLAME_ROW}px; --hue: ${node.isOperation ? hueOf(node.name) : 200 + (hueOf(node.name) % 40)}`;
    const attributes = {
      style,
      tabindex: -1,
      "aria-label": words,
      focus: tell,
      mouseenter: tell,
      keydown,
    };
    return button(node.short, () => draw(node).focus(), attributes);
  }

  function draw(focus) {
    const boxes = layOut(focus);
    for (const box of boxes) box.view = boxView(boxes, box);
    flame.replaceChildren(...boxes.map(({ view }) => view));
    flame.style.height = `${FLAME_ROW * (1 + Math.max(...boxes.map(({ depth }) => depth)))}px`;
    const { view } = boxes.find(({ node }) => node === focus);
    view.tabIndex = 0;
    return view;
  }

  const choices = trees.map((tree) => {
    const choice = button(tree.label, () => {
      for (const each of choices) each.ariaPressed = each === choice;
      root = tree.root;
      draw(root);
      const words = `Parts under ${duration(tree.leastNs)} are left out to keep this page small.`;
      remark.replaceChildren(tree.leastNs > 1 ? note(words) : "");
    });
    return choice;
  });
  choices[0].click();
  const help = note("Click or Enter zooms in, arrow keys move, Escape zooms out.");
  return [element("div", { class: "tools" }, choices, help), flame, details, remark];
}
