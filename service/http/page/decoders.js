// How full each pool of decoders is, and how many cameras are decoded in each way.

import { byId, figure, follow, html, setText } from "./dom.js";

/**
 * The values of a source's `decoding`, best first. `none` has nothing to show.
 * @type {Map<Decoding, {tone: string, meaning: string}>}
 */
export const WAYS = new Map([
  ["own", { tone: "", meaning: "a hardware decoder of its own" }],
  ["software", { tone: "", meaning: "decoded on the CPU" }],
  ["shared", { tone: "warn", meaning: "takes turns on a session, one keyframe interval late" }],
  ["thinned", { tone: "bad", meaning: "decoding is short, so it gets only its share of frames" }],
]);

/** From this share on, there is little room for another camera. */
const NEARLY_FULL = 0.85;

class Gauge {
  label = html("span");
  fill = html("i");
  element = html("div", { class: "gauge" }, this.label, html("div", { class: "track" }, this.fill));

  /**
   * @param {string} text
   * @param {number} share Over 1 is overload.
   */
  show(text, share) {
    setText(this.label, text);
    this.fill.style.width = `${100 * Math.min(share, 1)}%`;
    this.element.dataset.tone = share > 1 ? "bad" : share >= NEARLY_FULL ? "warn" : "good";
  }
}

class DecoderView {
  pill = html("span", { class: "pill", "data-tone": "bad" }, "overloaded");
  load = new Gauge();
  sessions = new Gauge();
  about = html("p", { class: "dim" });

  /** @param {string} name */
  constructor(name) {
    const bar = html("div", { class: "bar" }, html("h3", {}, name), this.pill);
    const parts = [bar, this.load.element, this.sessions.element, this.about];
    this.element = html("article", { class: "panel decoder" }, ...parts);
  }

  /**
   * @param {Decoder} decoder
   * @param {number} rate Frames a second, or NaN.
   */
  show({ load_ratio: load, sessions, session_limit: limit, threads }, rate) {
    this.pill.hidden = load <= 1;
    this.load.show(`load ${Math.round(100 * load)}%`, load);
    this.sessions.element.hidden = limit === 0;
    if (limit > 0) this.sessions.show(`${sessions} of ${limit} sessions`, sessions / limit);
    const workers = `${threads} ${threads === 1 ? "thread" : "threads"}`;
    setText(this.about, `${figure(rate)} frames/s · ${workers}`);
  }
}

/** @type {Map<string, DecoderView>} */
const views = new Map();
/** @type {Map<string, {element: HTMLElement}>} */
const tallies = new Map();

/** @param {Decoder} decoder */
const nameOf = ({ decoder, device }) => `${decoder} on ${device}`;

/** @param {Source[]} sources */
function showWays(sources) {
  const used = [...WAYS]
    .map(([name, way]) => ({
      name,
      ...way,
      count: sources.filter((source) => source.decoding === name).length,
    }))
    .filter(({ count }) => count > 0);
  const names = used.map(({ name }) => name);
  const make = () => ({ element: html("span", { class: "pill" }) });
  follow(byId("ways", HTMLElement), tallies, names, make);
  for (const { name, tone, meaning, count } of used) {
    const element = tallies.get(name)?.element;
    if (!element) continue;
    setText(element, `${figure(count)} ${name}`);
    element.title = meaning;
    element.dataset.tone = tone;
  }
}

/**
 * @param {Status} now
 * @param {Status} then
 */
export function showDecoders(now, then) {
  showWays(now.sources);
  const names = now.decoders.map(nameOf);
  follow(byId("decoders", HTMLElement), views, names, (name) => new DecoderView(name));
  for (const decoder of now.decoders) {
    const earlier = then.decoders.find((each) => nameOf(each) === nameOf(decoder));
    const frames = Math.max(0, decoder.frames - (earlier?.frames ?? 0));
    views.get(nameOf(decoder))?.show(decoder, frames / (now.uptime_s - then.uptime_s));
  }
  byId("decoding", HTMLElement).hidden = views.size === 0 && tallies.size === 0;
}
