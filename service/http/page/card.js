// One source: its picture or spectrum, its state and its counts.

import { causeOf, getSnapshot } from "./api.js";
import { WAYS } from "./decoders.js";
import { figure, html, setText, svg } from "./dom.js";
import { openEditor } from "./editor.js";
import { fieldsOf } from "./records.js";
import { drawSpectrum } from "./spectrum.js";

const PICTURE_EVERY_MS = 1000;
/** On a narrower picture, the captions would hide the objects. */
const MIN_WIDTH = 400;
const MAX_FIELDS = 64;

export class Card {
  /** @type {Reading | undefined} */
  reading;
  /** When the next picture is wanted. */
  dueMs = 0;
  /** What is said in place of a picture or a spectrum. */
  remark = "";

  canvas = html("canvas");
  plot = svg("svg", { class: "spectrum" });
  note = html("span", { class: "note dim" });
  face = html("button", { class: "face", type: "button" }, this.plot, this.canvas, this.note);
  pill = html("span", { class: "pill state" });
  way = html("span", { class: "pill way" });
  about = html("p", { class: "dim about" });
  counts = html("p", { class: "counts" });

  /** @param {string} name */
  constructor(name) {
    this.name = name;
    const heading = html("h3", { title: name }, name);
    const title = html("div", { class: "bar" }, heading, this.way, this.pill);
    const caption = html("div", { class: "caption" }, title, this.about, this.counts);
    this.element = html("article", { class: "panel card" }, this.face, caption);
    this.face.addEventListener("click", () => {
      if (this.reading) openEditor(this.reading.source, this.canvas);
    });
  }

  get isVideo() {
    return this.reading?.pipeline?.takes === "video";
  }

  /**
   * @param {Reading} reading
   * @param {string} tone
   */
  show(reading, tone) {
    this.reading = reading;
    const { source, rate, dropped } = reading;
    setText(this.pill, tone === "warn" ? "dropping" : source.state);
    this.pill.dataset.tone = tone;
    const way = WAYS.get(source.decoding);
    setText(this.way, way ? source.decoding : "");
    this.way.title = way ? `${source.decoder}: ${way.meaning}` : "";
    this.way.dataset.tone = way?.tone ?? "";
    const labels = Object.entries(source.labels).map((pair) => pair.join("="));
    this.about.title = [source.type, source.pipeline, ...labels].join(" · ");
    setText(this.about, this.about.title);

    const counts = [`${figure(rate)}/s`, `${figure(dropped)} dropped`];
    if (source.damaged > 0) counts.push(`${figure(source.damaged)} damaged`);
    if (source.missing > 0) counts.push(`${figure(source.missing)} missing`);
    if (source.reconnects > 0) counts.push(`${figure(source.reconnects)} reconnects`);
    setText(this.counts, counts.join(" · "));
    const reasons = Object.entries(source.dropped).filter(([, count]) => count > 0);
    this.counts.title = [...counts, ...reasons.map((pair) => pair.join(": "))].join("\n");

    this.canvas.style.display = this.isVideo ? "" : "none";
    this.face.disabled = !this.isVideo;
    this.face.title = this.isVideo ? "Draw a line or zone" : "";
    this.showNote();
  }

  /** Why nothing comes from the source, or "". */
  get hindrance() {
    if (!this.reading) return "";
    const { source, pipeline } = this.reading;
    if (source.state !== "up") return source.detail || source.state;
    return pipeline?.paused ? "paused" : "";
  }

  showNote() {
    setText(this.note, this.hindrance || this.remark);
    this.note.classList.toggle("fields", !this.hindrance && !this.isVideo);
  }

  /** @param {StageRecord} record */
  showRecord(record) {
    const stages = this.reading?.pipeline?.stages ?? [];
    if (this.isVideo || record.stage === "health") return;
    const spectrum = stages.find((stage) => stage.fft_size);
    if (!spectrum?.fft_size) {
      this.plot.replaceChildren();
      this.remark = fieldsOf(record.data).slice(0, MAX_FIELDS).join("\n");
    } else if (record.stage === spectrum.name) {
      this.remark = "";
      const data = /** @type {Spectrum & StageRecord["data"]} */ (record.data);
      drawSpectrum(this.plot, data, spectrum.fft_size);
    }
    this.showNote();
  }

  wantsPicture() {
    if (!this.isVideo || this.hindrance || performance.now() < this.dueMs) return false;
    const { top, bottom } = this.face.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  }

  async refreshPicture() {
    const startMs = performance.now();
    this.dueMs = Number.POSITIVE_INFINITY;
    try {
      const width = Math.max(MIN_WIDTH, this.face.clientWidth * devicePixelRatio);
      const picture = await getSnapshot(this.name, width);
      this.canvas.width = picture.width;
      this.canvas.height = picture.height;
      this.canvas.getContext("2d")?.drawImage(picture, 0, 0);
      picture.close();
      this.canvas.classList.add("loaded");
      this.remark = "";
    } catch (error) {
      this.remark = causeOf(error);
    }
    this.dueMs = startMs + PICTURE_EVERY_MS;
    this.showNote();
  }
}
