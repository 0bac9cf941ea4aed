// Asks for the status once a second while the tab is in sight, and hands it to the panels.

import { causeOf, getStatus, hasToken, Refusal, setToken, sleep, takeLinkToken } from "./api.js";
import { showDecoders } from "./decoders.js";
import { byId, duration, figure, html, setText, size, sum } from "./dom.js";
import { showEvents } from "./events.js";
import { showPipelines } from "./pipelines.js";
import { watchSources } from "./records.js";
import { isDown, showSources } from "./sources.js";

/** Rates are over so many reports. */
const WINDOW = 6;

const main = byId("main", HTMLElement);
const login = byId("login", HTMLFormElement);
const token = byId("token", HTMLInputElement);
const trouble = byId("trouble", HTMLElement);

/** @type {Status[]} */
let reports = [];

/** @param {Source} source */
const droppedOf = (source) => sum(Object.values(source.dropped));

/**
 * @param {Status} now
 * @param {Status} then
 * @returns {Reading[]}
 */
function readingsOf(now, then) {
  const earlier = new Map(then.sources.map((source) => [source.name, source]));
  const pipelines = new Map(now.pipelines.map((pipeline) => [pipeline.name, pipeline]));
  return now.sources.map((source) => {
    const old = earlier.get(source.name);
    /** @param {(source: Source) => number} count It starts again when its source does. */
    const rateOf = (count) =>
      (count(source) - (old && count(old) <= count(source) ? count(old) : 0)) /
      (now.uptime_s - then.uptime_s);
    return {
      source,
      pipeline: pipelines.get(source.pipeline),
      rate: rateOf((each) => each.processed),
      dropped: droppedOf(source),
      dropRate: rateOf(droppedOf),
    };
  });
}

/**
 * @param {Status} status
 * @param {Reading[]} readings
 */
function showTotals(status, readings) {
  /** @type {(label: string, value: string, tone?: string) => HTMLElement} */
  const total = (label, value, tone = "") =>
    html(
      "div",
      { class: "panel total", "data-tone": tone },
      html("span", { class: "dim" }, label),
      html("strong", {}, value),
    );
  const up = status.sources.filter((source) => source.state === "up").length;
  const dropRate = sum(readings.map((each) => each.dropRate));
  /** @type {(label: string, kind: "pinned" | "device") => HTMLElement} */
  const memory = (label, kind) => {
    const [held, limit] = [status.memory_bytes[kind], status.memory_limit_bytes[kind]];
    const isTight = limit > 0 && held > 0.9 * limit;
    const element = total(label, size(held), isTight ? "warn" : "");
    if (limit > 0) element.append(html("span", { class: "dim" }, `of ${size(limit)}`));
    return element;
  };
  byId("totals", HTMLElement).replaceChildren(
    total("Sources up", `${up} of ${readings.length}`, status.sources.some(isDown) ? "bad" : ""),
    total("Items a second", figure(sum(readings.map((each) => each.rate)))),
    total("Dropped a second", figure(dropRate), dropRate > 0 ? "warn" : ""),
    total("Processed", figure(sum(status.sources.map((source) => source.processed)))),
    total("Dropped", figure(sum(readings.map((each) => each.dropped)))),
    memory("Pinned memory", "pinned"),
    memory("Device memory", "device"),
  );
}

/** @param {Status["sinks"]} sinks */
function showSinks(sinks) {
  const rows = sinks.map(({ name, up, records, dropped }) => {
    const tone = up ? "good" : "bad";
    const state = html("span", { class: "pill", "data-tone": tone }, up ? "up" : "down");
    const cells = [name, state, figure(records), figure(dropped)];
    return html("tr", { title: name }, ...cells.map((cell) => html("td", {}, cell)));
  });
  byId("sinks", HTMLElement).replaceChildren(...rows);
}

/** @param {Status} status */
function show(status) {
  // Those of another process, or from before the tab was hidden, would give false rates.
  const ageOf = (/** @type {Status} */ old) => status.uptime_s - old.uptime_s;
  reports = [...reports.filter((old) => ageOf(old) > 0 && ageOf(old) < 30), status].slice(-WINDOW);
  const then = reports[0] ?? status;
  const readings = readingsOf(status, then);
  const about = [
    ...new Set(status.pipelines.map((each) => `${each.device} (${each.device_model})`)),
    `version ${status.version}`,
    `up for ${duration(Math.ceil(status.uptime_s))}`,
  ];
  setText(byId("about", HTMLElement), about.join(" · "));
  main.hidden = false;
  showTotals(status, readings);
  showDecoders(status, then);
  showSources(readings);
  showEvents(status.histories);
  showPipelines(status.pipelines, then.pipelines);
  showSinks(status.sinks);
}

/** @param {string} text Empty if all is well. */
function showTrouble(text) {
  setText(trouble, text);
  trouble.hidden = !text;
  main.classList.toggle("stale", !trouble.hidden);
}

async function askForToken() {
  const note = hasToken() ? "That token is not the service's." : "It is kept until the tab closes.";
  setText(byId("login-note", HTMLElement), note);
  showTrouble("");
  watchSources([]);
  showEvents([]);
  byId("editor", HTMLDialogElement).close();
  main.hidden = true;
  login.hidden = false;
  token.focus();
  await new Promise((resolve) => login.addEventListener("submit", resolve, { once: true }));
  setToken(token.value.trim());
  login.reset();
  login.hidden = true;
}

async function run() {
  for (;;) {
    if (document.hidden) {
      watchSources([]);
      await new Promise((resolve) =>
        document.addEventListener("visibilitychange", resolve, { once: true }),
      );
    }
    const status = await getStatus().catch((/** @type {Error} */ error) => error);
    if (status instanceof Refusal && status.status === 401) {
      await askForToken();
      continue;
    }
    if (status instanceof Error) {
      showTrouble(`No status: ${causeOf(status)}. Trying again.`);
    } else {
      showTrouble(status.trouble);
      show(status);
    }
    await sleep(1000);
  }
}

login.addEventListener("submit", (event) => event.preventDefault());
// A link that is pasted into this tab loads nothing by itself.
addEventListener("hashchange", () => takeLinkToken() && location.reload());
takeLinkToken();
run();
