// Each pipeline's stage graph with timings, and how its time was spent, over the last seconds.

import { byId, duration, figure, follow, html, setText, sum, svg } from "./dom.js";

const NODE_WIDTH = 104;
const NODE_HEIGHT = 42;
const STEP_X = NODE_WIDTH + 22;
const STEP_Y = NODE_HEIGHT + 10;
const MAX_LETTERS = 12;

/** @type {[TimeState, string][]} */
const STATES = [
  ["busy", "busy"],
  ["intra_job_gap", "gaps in jobs"],
  ["inter_job_gap", "gaps between jobs"],
  ["starved", "starved"],
];

/**
 * What came since `then`, or the whole if nothing did.
 * @param {Histogram} now
 * @param {Histogram | undefined} then
 * @returns {Histogram}
 */
function since(now, then) {
  if (!then || sum(then.counts) >= sum(now.counts)) return now;
  const counts = now.counts.map((count, i) => count - (then.counts[i] ?? 0));
  return { bounds: now.bounds, counts, sum: now.sum - then.sum };
}

/** @param {Histogram} histogram */
const meanOf = (histogram) => histogram.sum / sum(histogram.counts);

/**
 * Each stage stands one column after the last of its inputs.
 * @param {Pipeline} pipeline
 * @param {Pipeline | undefined} then
 */
function drawGraph(pipeline, then) {
  /** @type {Map<string, {column: number, x: number, y: number}>} */
  const places = new Map();
  /** @type {SVGElement[]} */
  const parts = [];
  /** @type {(name: string, inputs: string[], kind: string, text: string, tip: string) => void} */
  const add = (name, inputs, kind, text, tip) => {
    const origins = inputs.flatMap((input) => places.get(input) ?? []);
    const column = Math.max(-1, ...origins.map((origin) => origin.column)) + 1;
    const row = [...places.values()].filter((place) => place.column === column).length;
    const [x, y] = [1 + column * STEP_X, 1 + row * STEP_Y];
    places.set(name, { column, x, y });
    for (const origin of origins) {
      const [fromY, toY] = [origin.y + NODE_HEIGHT / 2, y + NODE_HEIGHT / 2];
      const curve = `H${x - 22}C${x - 10} ${fromY} ${x - 16} ${toY} ${x} ${toY}`;
      const d = `M${origin.x + NODE_WIDTH} ${fromY}${curve}m-5 -3l5 3l-5 3`;
      parts.unshift(svg("path", { class: "edge", d }));
    }
    const letters = [...name];
    const short = letters.length > MAX_LETTERS ? `${letters.slice(0, 10).join("")}…` : name;
    const node = svg(
      "g",
      { class: `node ${kind}`, transform: `translate(${x} ${y})` },
      svg("title", {}, `${name}: ${tip}`),
      svg("rect", { width: NODE_WIDTH, height: NODE_HEIGHT, rx: 7 }),
      svg("text", { class: "name", x: 9, y: 18 }, short),
      svg("text", { x: 9, y: 33 }, text),
    );
    parts.push(node);
  };

  add("source", [], "", pipeline.takes, pipeline.takes);
  for (const [i, stage] of pipeline.stages.entries()) {
    const { name, type, inputs, gives, errors, runs_on: place } = stage;
    const time = duration(meanOf(since(stage.seconds, then?.stages[i]?.seconds)));
    const isFailing = errors > (then?.stages[i]?.errors ?? 0);
    const tip = `${type} on the ${place}, gives ${gives}; ${time} a job; ${errors} errors`;
    add(name, inputs, isFailing ? "failing" : place, isFailing ? `${errors} errors` : time, tip);
  }
  const width = Math.max(...[...places.values()].map(({ x }) => x)) + NODE_WIDTH + 1;
  const height = Math.max(...[...places.values()].map(({ y }) => y)) + NODE_HEIGHT + 1;
  const graph = svg("svg", { width, height, viewBox: `0 0 ${width} ${height}` }, ...parts);
  // It shrinks a little before it scrolls.
  graph.style.minWidth = `${0.8 * width}px`;
  return graph;
}

class PipelineView {
  pill = html("span", { class: "pill", "data-tone": "warn" }, "paused");
  about = html("span", { class: "dim" });
  graph = html("div", { class: "graph" });
  split = html("div", { class: "split" });
  legend = html("div", { class: "legend dim" });

  /** @param {string} name */
  constructor(name) {
    const bar = html("div", { class: "bar" }, html("h3", {}, name), this.pill, this.about);
    const parts = [bar, this.graph, this.split, this.legend];
    this.element = html("article", { class: "panel pipeline" }, ...parts);
  }

  /**
   * @param {Pipeline} pipeline
   * @param {Pipeline | undefined} earlier
   */
  show(pipeline, earlier) {
    // A reload may have put another pipeline in its place.
    const ageOf = (/** @type {Pipeline} */ each) => sum(Object.values(each.seconds));
    const then = earlier && ageOf(earlier) < ageOf(pipeline) ? earlier : undefined;
    this.pill.hidden = !pipeline.paused;
    const latency = duration(meanOf(since(pipeline.latency_seconds, then?.latency_seconds)));
    const arrival = since(pipeline.arrival_latency_seconds, then?.arrival_latency_seconds);
    const latencies = `latency ${duration(meanOf(arrival))} (${latency} from the ring)`;
    const batch = figure(meanOf(since(pipeline.batch_size, then?.batch_size)));
    const lanes = `${pipeline.lanes} ${pipeline.lanes === 1 ? "lane" : "lanes"}`;
    setText(this.about, `${latencies} · batch ${batch} · ${lanes} on ${pipeline.device}`);
    this.graph.replaceChildren(drawGraph(pipeline, then));

    const spanS = ageOf(pipeline) - (then ? ageOf(then) : 0);
    this.split.replaceChildren();
    this.legend.replaceChildren();
    for (const [state, label] of STATES) {
      const spentS = Math.max(0, pipeline.seconds[state] - (then?.seconds[state] ?? 0));
      const percent = `${(spanS > 0 ? (100 * spentS) / spanS : 0).toFixed(1)}%`;
      this.split.appendChild(html("i", { class: state })).style.width = percent;
      this.legend.append(html("span", {}, html("i", { class: state }), `${label} ${percent}`));
    }
  }
}

/** @type {Map<string, PipelineView>} */
const views = new Map();

/**
 * @param {Pipeline[]} now
 * @param {Pipeline[]} then
 */
export function showPipelines(now, then) {
  const names = now.map(({ name }) => name);
  follow(byId("pipelines", HTMLElement), views, names, (name) => new PipelineView(name));
  for (const pipeline of now) {
    const earlier = then.find(({ name }) => name === pipeline.name);
    views.get(pipeline.name)?.show(pipeline, earlier);
  }
}
