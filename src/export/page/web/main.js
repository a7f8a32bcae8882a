// Puts the page together from the parts for which the tape has data.

import { data, element, note } from "./base.js";
import { rooflineView } from "./charts.js";
import { flameView, readNode } from "./flame.js";
import { SPECIAL_VIEWS, summaryView } from "./sections.js";
import { notesOf, readTable, tableView } from "./table.js";
import { repaintTimeline, timelineView } from "./timeline.js";

const MOST_ROOFLINE_POINTS = 200;

const main = document.querySelector("main");
const tables = new Map(
  data.views.sort((a, b) => a.order - b.order).map(({ name, table }) => [name, readTable(table)]),
);

function addSection(id, title, content) {
  const label = id[0].toUpperCase() + id.slice(1);
  const heading = title && element("h2", {}, title);
  main.append(element("section", { id, "aria-label": title ?? label }, heading, content));
  document.querySelector("nav").append(element("a", { href: `#${id}` }, label));
}

function takeTable(name) {
  const table = tables.get(name);
  tables.delete(name);
  return table;
}

function addView(name, evenIfEmpty) {
  if (!evenIfEmpty && !tables.get(name)?.rows.length) return;
  const table = takeTable(name);
  addSection(name, table.title, (SPECIAL_VIEWS[name] ?? tableView)(table));
}

// The innermost nodes that have both figures.
function rooflinePoints(node) {
  const inner = node.children.flatMap(rooflinePoints);
  return inner.length || !(node.parent && node.flops > 0 && node.bytes > 0) ? inner : [node];
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  document.getElementById("theme").ariaPressed = isDark;
  repaintTimeline();
}

const health = takeTable("health");
document.title = `${health.rows[0].get("command")?.shown ?? "Recording"} – gputape`;
addSection("summary", undefined, summaryView(takeTable("limit"), health, takeTable("devices")));
addView("time");
addView("advice", true);
if (data.timeline.count) addSection("timeline", "Timeline", timelineView());

const trees = [
  { label: "By scope", ...data.scopeTree, root: readNode(data.scopeTree.root) },
  { label: "By stack", ...data.stackTree, root: readNode(data.stackTree.root) },
];
const deepTrees = trees.filter(({ root }) => root.children.some(({ isOperation }) => !isOperation));
if (trees[0].bare) deepTrees.reverse();
if (trees[0].root.totalNs) {
  const flat = [{ ...trees[0], label: "By name" }];
  addSection("flame", "Flame graph of GPU time", flameView(deepTrees.length ? deepTrees : flat));
}
addView("kernels");

const points = rooflinePoints(trees[0].root).sort((a, b) => b.totalNs - a.totalNs);
if (points.length)
  addSection("roofline", "Roofline", rooflineView(points.slice(0, MOST_ROOFLINE_POINTS)));
for (const name of ["idle", "lines"]) addView(name);

const hostTree = { label: "By thread", ...data.hostTree, root: readNode(data.hostTree.root) };
if (hostTree.root.totalNs) {
  const idle = note("Threads that only waited for work are left out.");
  addSection("threads", "Flame graph of the host's time", [flameView([hostTree], "samples"), idle]);
}
for (const name of ["host", ...tables.keys()]) addView(name);

const absent = [...tables.values()].map((table) => [
  element("h3", {}, table.title),
  notesOf(table),
]);
main.append(
  element(
    "section",
    {},
    element("details", {}, element("summary", {}, "What this tape has no data for"), absent),
  ),
  note(`Made by gputape ${data.version}.`),
);

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
document
  .getElementById("theme")
  .addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));
setTheme(prefersDark.matches);
