// The views that the page shows otherwise than as a plain table.

import { data, duration, element, greatest, note, percent, text } from "./base.js";
import { histogramView, memoryView, sharesView } from "./charts.js";
import { notesOf, tableView } from "./table.js";

export function summaryView(limit, health, devices) {
  const command = health.rows[0].get("command")?.shown;
  const columns = health.columns.filter(({ key }) => key !== "command");
  return [
    element("h1", {}, command || "Recording"),
    element("p", { class: "answer" }, limit.rows[0].get("sentence").shown),
    tableView({ ...health, columns }),
    devices.rows.length > 0 && tableView(devices),
    data.textsLeftOut && note("Some names are left out to keep this page small."),
  ];
}

function findingView(row, position) {
  const shown = (key) => row.get(key)?.shown;
  const place = [
    shown("line"),
    shown("function") && `in ${shown("function")}`,
    shown("scope") && `under ${shown("scope")}`,
  ];
  const inner = shown("inner_line") !== shown("line") && shown("inner_line");
  return element(
    "li",
    {},
    element("h3", {}, `${position + 1}. ${shown("title")}. If mended: ${shown("gain")}.`),
    element("p", { class: "note", title: row.get("line")?.value }, place.filter(Boolean).join(" ")),
    shown("source") && element("p", {}, element("code", {}, shown("source"))),
    inner && element("p", { class: "note", title: row.get("inner_line").value }, `inside ${inner}`),
    element("p", {}, shown("evidence")),
    element("p", {}, element("strong", {}, "Try: "), shown("remedy")),
  );
}

function adviceView(table) {
  return [element("ol", { class: "findings" }, table.rows.map(findingView)), notesOf(table)];
}

function kernelsView(table) {
  const histograms = new Map(data.histograms.map(([name, ...rest]) => [text(name), rest]));
  const view = (row) => {
    const histogram = histograms.get(row.get("name").value);
    return histogram && histogramView(...histogram);
  };
  return tableView(table, { search: true, extra: { title: "durations", view } });
}

function idleView(table) {
  const causes = new Map();
  for (const row of table.rows) {
    const cause = row.cells[table.columns.find(({ title }) => title === "cause").position].shown;
    causes.set(cause, (causes.get(cause) ?? 0) + row.get("total_ns").value);
  }
  return [sharesView([...causes].sort((a, b) => b[1] - a[1])), tableView(table)];
}

function memorySection(table) {
  const charts = table.rows.map((row) => {
    const points = row.get("series")?.rows.map(({ cells }) => cells.map(({ value }) => value));
    return points?.length > 0 && memoryView(row.get("name").shown, points);
  });
  return [charts, tableView(table)];
}

// The lines of each file in their order, with the GPU time that each launched.
function sourceView(table) {
  const files = new Map();
  for (const row of table.rows) {
    const file = row.get("line").value.match(/^(.*):\d+$/s)?.[1] ?? "";
    files.set(file, [...(files.get(file) ?? []), row]);
  }
  const numberOf = (row) => Number(row.get("line")?.value.match(/:(\d+)$/)?.[1] ?? 0);
  const textOf = (row) => (row.get("source") ?? row.get("function") ?? row.get("line")).shown;
  const whole = table.rows.reduce((sum, row) => sum + row.get("total_ns").value, 0) || 1;
  const most = greatest(table.rows.map((row) => row.get("total_ns").value)) || 1;
  const lineView = (row) => {
    const ns = row.get("total_ns").value;
    return element(
      "tr",
      {},
      element("td", { class: "number" }, duration(ns)),
      element(
        "td",
        { class: "share", style: `--share: ${(100 * ns) / most}%` },
        row.get("share")?.shown ?? percent(ns / whole),
      ),
      element("td", { class: "number note" }, String(numberOf(row) || "")),
      element("td", { class: "code source" }, textOf(row)),
      element(
        "td",
        { class: "code note", title: row.get("main_operation")?.value },
        row.get("main_operation")?.shown,
      ),
      element("td", { class: "code note" }, row.get("called from")?.shown),
    );
  };
  const listings = [...files].map(([file, rows]) => [
    element("h3", {}, element("code", {}, file || "No line")),
    element(
      "div",
      { class: "scroller" },
      element("table", {}, rows.sort((a, b) => numberOf(a) - numberOf(b)).map(lineView)),
    ),
  ]);
  return [listings, notesOf(table)];
}

export const SPECIAL_VIEWS = {
  advice: adviceView,
  kernels: kernelsView,
  idle: idleView,
  memory: memorySection,
  lines: sourceView,
};
