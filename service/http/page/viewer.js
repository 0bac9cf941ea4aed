// One stored event: its picture and fields, and its clips playing in place.

import { causeOf, eventPath, getBytes } from "./api.js";
import { byId, html, setText } from "./dom.js";
import { fieldsOf } from "./records.js";
import { plotSamples } from "./samples.js";

const MAX_CLIPS = 4;
const MAX_FIELDS = 64;

const viewer = byId("viewer", HTMLElement);
const media = byId("viewer-media", HTMLElement);

/** @type {StoredEvent | undefined} */
let shown;

/** @param {{time: string}} record */
export function whenOf({ time }) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString("en-GB") : date.toLocaleString("en-GB");
}

/** @param {StageRecord} record */
export const titleOf = ({ data }) =>
  [data.label, data.rule, data.event, data.state, data.line, data.zone, data.direction]
    .filter((part) => part !== undefined && typeof part !== "object")
    .join(" · ");

/**
 * @param {StoredEvent} event
 * @param {StoredEvent["clips"][number]} clip
 * @param {number} index
 */
function figureOf(event, { source, name }, index) {
  const path = `${eventPath(event, "clip")}&index=${index}`;
  const remark = html("span", { class: "remark" });
  const link = html("a", { href: path, download: name }, name);
  const figure = html(
    "figure",
    {},
    html("figcaption", { class: "dim" }, `${source} · `, link, remark),
  );
  /** @param {string} cause */
  const fail = (cause) => setText(remark, ` · ${cause}`);
  if (name.endsWith(".mp4")) {
    const video = html("video", { src: path, controls: "", autoplay: "", playsinline: "" });
    video.muted = true;
    // The element does not say why, but the service does.
    video.addEventListener("error", () =>
      getBytes(path, 1).then(
        () => fail("this browser cannot play its codec; download it"),
        (error) => fail(causeOf(error)),
      ),
    );
    figure.prepend(video);
  } else {
    plotSamples(path).then(
      (plots) => figure.prepend(plots),
      (error) => fail(error instanceof RangeError ? error.message : causeOf(error)),
    );
  }
  return figure;
}

/** A video that is only taken out of the page keeps its connection. */
function clearMedia() {
  for (const video of media.querySelectorAll("video")) {
    video.removeAttribute("src");
    video.load();
  }
  media.replaceChildren();
}

/** @param {StoredEvent} event Ignored unless it is the one shown. Clips that are new are added. */
export function updateViewer(event) {
  if (event.record.id !== shown?.record.id) return;
  const known = shown.clips.map((clip) => JSON.stringify(clip));
  // A clip is fetched by its place in the list, which a later one may take.
  if (known.some((clip, i) => clip !== JSON.stringify(event.clips[i]))) return openViewer(event);
  for (const [index, clip] of event.clips.slice(0, MAX_CLIPS).entries()) {
    if (index >= known.length) media.append(figureOf(event, clip, index));
  }
  shown = event;
  const count = event.clips.length;
  const some = count > MAX_CLIPS ? `${MAX_CLIPS} of ${count} clips` : "";
  setText(byId("viewer-note", HTMLElement), count ? some : "No clip, or none that is finished");
}

/** @param {StoredEvent} event */
export function openViewer(event) {
  const { record } = event;
  clearMedia();
  const title = `${titleOf(record)} · ${record.source} · ${whenOf(record)}`;
  setText(byId("viewer-title", HTMLElement), title);
  setText(
    byId("viewer-fields", HTMLElement),
    fieldsOf(record.data).slice(0, MAX_FIELDS).join("\n"),
  );
  if (event.picture) {
    const picture = html("img", { src: eventPath(event, "picture.jpg"), alt: title });
    media.append(html("figure", {}, picture, html("figcaption", { class: "dim" }, "Its frame")));
  }
  shown = { ...event, clips: [] };
  updateViewer(event);
  viewer.hidden = false;
  viewer.scrollIntoView({ block: "nearest" });
}

export function closeViewer() {
  shown = undefined;
  clearMedia();
  viewer.hidden = true;
}

byId("viewer-close", HTMLButtonElement).addEventListener("click", closeViewer);
