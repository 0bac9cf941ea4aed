// The stored events: filters, counts by hour, and one page of thumbnails, newest first.

import { causeOf, eventPath, getJson } from "./api.js";
import { drawHours, HOUR_MS } from "./chart.js";
import { byId, figure, follow, html, setText, sum } from "./dom.js";
import { closeViewer, openViewer, titleOf, updateViewer, whenOf } from "./viewer.js";

const PAGE_SIZE = 12;
const REFRESH_MS = 2000;
const YEAR_S = 366 * 86400;

const section = byId("past", HTMLElement);
const sink = byId("past-sink", HTMLSelectElement);
const span = byId("past-span", HTMLSelectElement);
const source = byId("past-source", HTMLSelectElement);
const place = byId("past-place", HTMLSelectElement);
const label = byId("past-label", HTMLSelectElement);
const health = byId("past-health", HTMLInputElement);
const hourButton = byId("past-hour", HTMLButtonElement);
const newer = byId("newer", HTMLButtonElement);
const older = byId("older", HTMLButtonElement);
const note = byId("past-note", HTMLElement);

/** @type {Map<string, Thumbnail>} */
const thumbnails = new Map();
/** The `after` of each page from the second to the one shown. */
let cursors = /** @type {string[]} */ ([]);
let next = /** @type {string | null} */ (null);
/** The start of the hour that was picked in the chart. */
let hourMs = /** @type {number | undefined} */ (undefined);
let dueMs = 0;
/** Counts refreshes, so that a slow one does not undo a later one. */
let latest = 0;

class Thumbnail {
  badge = html("span", { class: "pill has-clip", "data-tone": "good" }, "▶ clip");

  /** @param {StoredEvent} event */
  constructor(event) {
    this.event = event;
    const { record, picture } = event;
    const title = titleOf(record);
    const face = picture
      ? html("img", { src: eventPath(event, "picture.jpg"), alt: "", loading: "lazy" })
      : html("span", { class: "word" }, `${record.data.rule ?? title}`);
    this.element = html(
      "button",
      { class: "panel thumbnail", type: "button", title },
      html("span", { class: "face" }, face),
      this.badge,
      html("strong", {}, title),
      html("span", { class: "dim" }, `${whenOf(record)} · ${record.source}`),
    );
    this.element.addEventListener("click", () => openViewer(this.event));
  }

  /** @param {StoredEvent} event Its clips come later than it does. */
  show(event) {
    this.event = event;
    this.badge.hidden = event.clips.length === 0;
    updateViewer(event);
  }
}

/**
 * Keeps what is chosen, and leaves an unchanged list alone, since it may be open.
 * @param {HTMLSelectElement} select
 * @param {[string, string][]} options Values and their texts.
 */
function offer(select, options) {
  const chosen = select.selectedOptions[0];
  const texts = new Map(options);
  if (chosen?.value && select !== sink) texts.set(chosen.value, chosen.text);
  const sorted = [...texts].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  const values = [...select.options].map((option) => option.value);
  if (values.length === sorted.length && values.every((value) => texts.has(value))) return;
  select.replaceChildren(...sorted.map(([value, text]) => html("option", { value }, text)));
  if (chosen && texts.has(chosen.value)) select.value = chosen.value;
}

/**
 * A value is a query of its own, so a line and a zone may share a name.
 * @param {HTMLSelectElement} select
 * @param {string} all
 * @param {Count[]} counts
 * @param {("source" | "line" | "zone" | "label")[]} fields
 */
function offerFields(select, all, counts, fields) {
  /** @type {[string, string][]} */
  const options = [["", all]];
  for (const field of fields) {
    const key = field === "source" ? field : `data.${field}`;
    for (const name of new Set(counts.map((count) => count[field]))) {
      if (!name) continue;
      const text = fields.length > 1 ? `${name} (${field})` : name;
      options.push([`${new URLSearchParams([[key, name]])}`, text]);
    }
  }
  offer(select, options);
}

/** @param {number} ms */
const timeOf = (ms) => new Date(ms).toISOString();

/** @param {(string | Record<string, string>)[]} parts */
const queryOf = (...parts) =>
  parts
    .map((part) => `${new URLSearchParams(part)}`)
    .filter((part) => part)
    .join("&");

/**
 * @param {EventPage} page
 * @param {string} name The sink's.
 */
function showPage(page, name) {
  const events = new Map(
    page.events.map((record, i) => {
      const media = page.media[i] ?? { picture: false, clips: [] };
      return [record.id, { record, sink: name, ...media }];
    }),
  );
  const make = (/** @type {string} */ id) =>
    new Thumbnail(/** @type {StoredEvent} */ (events.get(id)));
  follow(byId("thumbnails", HTMLElement), thumbnails, [...events.keys()], make);
  for (const [id, event] of events) thumbnails.get(id)?.show(event);
  next = page.next;
  newer.disabled = cursors.length === 0;
  older.disabled = next === null;
}

/** @param {number | undefined} startMs */
function pickHour(startMs) {
  hourMs = startMs === hourMs ? undefined : startMs;
  turnTo([]);
}

async function refresh() {
  const own = ++latest;
  const startMs = performance.now();
  dueMs = Number.POSITIVE_INFINITY;
  const endMs = (Math.floor(Date.now() / HOUR_MS) + 1) * HOUR_MS;
  const sinceMs = span.value ? endMs - Number(span.value) * HOUR_MS : undefined;
  const name = sink.value;
  const all = queryOf({ sink: name }, sinceMs ? { since: timeOf(sinceMs) } : {});
  const filters = queryOf(source.value, place.value, label.value);
  const shown = queryOf(
    hourMs === undefined
      ? all
      : { sink: name, since: timeOf(hourMs), until: timeOf(hourMs + HOUR_MS) },
    filters,
  );
  byId("past-csv", HTMLAnchorElement).href = `v1/counts?${shown}&format=csv`;
  hourButton.hidden = hourMs === undefined;
  if (hourMs !== undefined) setText(hourButton, `From ${whenOf({ time: timeOf(hourMs) })} ✕`);
  /** @type {(query: string) => Promise<Count[]>} */
  const countsOf = async (query) => (await getJson(`v1/counts?${query}`)).counts;
  try {
    // One at a time, since a browser has few connections.
    const paging = { order: "desc", limit: `${PAGE_SIZE}`, media: "true" };
    const after = cursors.at(-1);
    const more = queryOf({ skip_health: `${!health.checked}` }, after ? { after } : {});
    const page = await getJson(`v1/events?${queryOf(shown, paging, more)}`);
    if (own !== latest) return;
    showPage(page, name);
    const hours = await countsOf(queryOf(all, filters, "by="));
    const sources = await countsOf(`${all}&every_s=${YEAR_S}&by=source`);
    const others = await countsOf(`${all}&every_s=${YEAR_S}&by=line,zone,label`);
    if (own !== latest) return;
    drawHours(byId("hours", HTMLElement), hours, sinceMs, endMs, hourMs, pickHour);
    offerFields(source, "All sources", sources, ["source"]);
    offerFields(place, "All lines and zones", others, ["line", "zone"]);
    offerFields(label, "All labels", others, ["label"]);
    const total = sum(hours.map((hour) => hour.count));
    setText(note, `${figure(total)} event${total === 1 ? "" : "s"}`);
  } catch (error) {
    if (own !== latest) return;
    setText(note, `No events: ${causeOf(error)}`);
  }
  // A large history is asked less often, so that the page takes a tenth of a core at most.
  dueMs = performance.now() + Math.max(REFRESH_MS, 10 * (performance.now() - startMs));
}

/** @param {string[]} wanted */
function turnTo(wanted) {
  cursors = wanted;
  next = null;
  refresh();
}

/** @param {string[]} histories The names of the history sinks. */
export function showEvents(histories) {
  section.hidden = histories.length === 0;
  if (section.hidden) return closeViewer();
  offer(
    sink,
    histories.map((name) => [name, name]),
  );
  sink.hidden = histories.length === 1;
  if (performance.now() >= dueMs) refresh();
}

for (const control of [sink, source, place, label, health]) {
  control.addEventListener("change", () => turnTo([]));
}
span.addEventListener("change", () => pickHour(undefined));
hourButton.addEventListener("click", () => pickHour(undefined));
newer.addEventListener("click", () => turnTo(cursors.slice(0, -1)));
older.addEventListener("click", () => next && turnTo([...cursors, next]));
