// The stream of the shown sources' records, and the table of the latest.

import { readRecords, sleep } from "./api.js";
import { byId, figure, html, setText } from "./dom.js";

const MAX_ROWS = 50;
const MAX_LETTERS = 400;

const eventsOnly = byId("events", HTMLInputElement);
const hold = byId("hold", HTMLInputElement);

/** Newest first. Events have a list of their own, or measurements would soon push them out. */
const latest = {
  all: /** @type {StageRecord[]} */ ([]),
  events: /** @type {StageRecord[]} */ ([]),
};
let isChanged = false;
let lost = 0;
let watched = "[]";
let watching = new AbortController();

/** @param {StageRecord} record */
const isEvent = (record) => record.stage === "health" || "event" in record.data;

/** @param {unknown} value */
const rounded = (value) =>
  typeof value === "number" && !Number.isInteger(value) ? +value.toPrecision(4) : value;

/**
 * A line for each value, under the path that `trigger` and `where` know it by.
 * @param {unknown} value
 * @param {string[]} path
 * @returns {string[]}
 */
export function fieldsOf(value, path = []) {
  if (typeof value !== "object" || value === null) return [`${path.join(".")} = ${rounded(value)}`];
  return Object.entries(value).flatMap(([key, member]) => fieldsOf(member, [...path, key]));
}

/** @param {StageRecord} record */
function summaryOf(record) {
  const text = JSON.stringify(record.data, (key, value) =>
    key === "psd" ? undefined : rounded(value),
  );
  return text.length > MAX_LETTERS ? `${text.slice(0, MAX_LETTERS)}…` : text;
}

/** @param {StageRecord} record */
function rowOf(record) {
  const time = new Date(record.time).toLocaleTimeString("en-GB");
  const texts = [time, record.source, record.stage, summaryOf(record)];
  const cells = texts.map((text) => html("td", { title: text }, text));
  return html("tr", { class: isEvent(record) ? "event" : "" }, ...cells);
}

function showTable() {
  const records = eventsOnly.checked ? latest.events : latest.all;
  byId("records", HTMLElement).replaceChildren(...records.map(rowOf));
  isChanged = false;
}

/** @param {StageRecord} record */
function keep(record) {
  for (const list of isEvent(record) ? [latest.all, latest.events] : [latest.all]) {
    list.unshift(record);
    list.splice(MAX_ROWS);
  }
  isChanged = true;
}

/** @param {number} records */
function countLost(records) {
  lost += records;
  setText(byId("lost", HTMLElement), `${figure(lost)} came too fast to show`);
}

/**
 * Follows these sources in place of those before, and reconnects by itself.
 * @param {string[]} sources
 * @param {(record: StageRecord) => void} [onRecord]
 */
export async function watchSources(sources, onRecord) {
  if (watched === JSON.stringify(sources)) return;
  watched = JSON.stringify(sources);
  watching.abort();
  watching = new AbortController();
  const { signal } = watching;
  /** @param {StageRecord} record */
  const take = (record) => {
    keep(record);
    onRecord?.(record);
  };
  // Someone who types in the search box should not open a stream for each letter.
  await sleep(250);
  while (sources.length > 0 && !signal.aborted) {
    // What keeps the stream away shows in the status.
    await readRecords(sources, signal, take, countLost).catch(() => undefined);
    await sleep(2000);
  }
}

eventsOnly.addEventListener("change", showTable);
setInterval(() => isChanged && !hold.checked && showTable(), 500);
