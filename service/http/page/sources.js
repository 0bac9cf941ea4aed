// A small cell for every source, and cards for one page of them. Only cards cost the service work.

import { Card } from "./card.js";
import { WAYS } from "./decoders.js";
import { byId, follow, html, setText } from "./dom.js";
import { watchSources } from "./records.js";

const PAGE_SIZE = 12;
/** A browser has six connections to a host, and the status and the records need theirs. */
const MAX_SNAPSHOTS = 3;

const search = byId("search", HTMLInputElement);
const troubled = byId("troubled", HTMLInputElement);
const way = byId("way", HTMLSelectElement);
const previous = byId("previous", HTMLButtonElement);
const next = byId("next", HTMLButtonElement);
const cellBox = byId("cells", HTMLElement);

/** @type {Map<string, {element: HTMLElement}>} */
const cells = new Map();
/** @type {Map<string, Card>} */
const cards = new Map();
/** @type {Reading[]} */
let all = [];
let page = 0;

/** @param {Source} source */
export const isDown = (source) => !["up", "connecting", "ended", "stopped"].includes(source.state);

/** @param {Reading} reading */
function toneOf({ source, dropRate }) {
  if (isDown(source)) return "bad";
  if (dropRate > 0) return "warn";
  return source.state === "up" ? "good" : "";
}

/** @param {Reading} reading */
function isSought({ source, dropRate }) {
  if (troubled.checked && !isDown(source) && !(dropRate > 0)) return false;
  if (way.value && source.decoding !== way.value) return false;
  const labels = Object.entries(source.labels).map((pair) => pair.join("="));
  const text = [source.name, source.pipeline, source.state, source.decoder, ...labels].join("\n");
  return text.toLowerCase().includes(search.value.trim().toLowerCase());
}

/** @param {number} wanted */
function turnTo(wanted) {
  page = wanted;
  showSources(all);
}

/** @param {string} name */
function makeCell(name) {
  const element = html("span", { class: "cell", title: name });
  element.addEventListener("click", () =>
    turnTo(Math.floor([...cells.keys()].indexOf(name) / PAGE_SIZE)),
  );
  return { element };
}

/** @param {Reading[]} readings */
export function showSources(readings) {
  all = readings;
  way.hidden = !way.value && !all.some(({ source }) => WAYS.has(source.decoding));
  const found = all.filter(isSought);
  const names = found.map((reading) => reading.source.name);
  page = Math.max(0, Math.min(page, Math.ceil(found.length / PAGE_SIZE) - 1));
  const first = page * PAGE_SIZE;
  const shown = names.slice(first, first + PAGE_SIZE);

  follow(cellBox, cells, names, makeCell);
  follow(byId("cards", HTMLElement), cards, shown, (name) => new Card(name));
  for (const reading of found) {
    const tone = toneOf(reading);
    const card = cards.get(reading.source.name);
    card?.show(reading, tone);
    const cell = cells.get(reading.source.name)?.element;
    cell?.classList.toggle("shown", card !== undefined);
    cell?.classList.toggle("late", reading.source.decoding === "shared");
    if (cell && cell.dataset.tone !== tone) cell.dataset.tone = tone;
  }

  cellBox.hidden = previous.hidden = next.hidden = found.length <= PAGE_SIZE;
  previous.disabled = page === 0;
  next.disabled = first + PAGE_SIZE >= found.length;
  const range = `${first + 1}–${first + shown.length} of ${found.length}`;
  setText(byId("range", HTMLElement), found.length > 0 ? range : "none");
  watchSources(shown, (record) => cards.get(record.source)?.showRecord(record));
}

let snapshots = 0;

/** The card whose picture is oldest goes first. */
function refreshPictures() {
  if (document.hidden || byId("editor", HTMLDialogElement).open) return;
  const due = [...cards.values()].filter((card) => card.wantsPicture());
  for (const card of due.sort((a, b) => a.dueMs - b.dueMs).slice(0, MAX_SNAPSHOTS - snapshots)) {
    snapshots += 1;
    card.refreshPicture().finally(() => {
      snapshots -= 1;
      refreshPictures();
    });
  }
}

way.append(
  html("option", { value: "" }, "Any decoding"),
  ...[...WAYS.keys(), "none"].map((name) => html("option", {}, name)),
);
way.addEventListener("change", () => turnTo(0));
search.addEventListener("input", () => turnTo(0));
troubled.addEventListener("change", () => turnTo(0));
previous.addEventListener("click", () => turnTo(page - 1));
next.addEventListener("click", () => turnTo(page + 1));
setInterval(refreshPictures, 200);
