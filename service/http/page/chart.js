// Counts by hour, as bars that can be picked.

import { figure, svg } from "./dom.js";

export const HOUR_MS = 3_600_000;

const HEIGHT = 96;
const LEFT = 52;
const TOP = 10;
const BOTTOM = HEIGHT - 20;
const LABEL_WIDTH = 110;

const hourText = new Intl.DateTimeFormat("en-GB", {
  day: "numeric",
  month: "short",
  hour: "2-digit",
  minute: "2-digit",
});

/**
 * @param {HTMLElement} box
 * @param {Count[]} counts One for each hour that has events, oldest first.
 * @param {number | undefined} sinceMs If not given, the chart spans the counts.
 * @param {number} nowMs The end of this hour.
 * @param {number | undefined} pickedMs
 * @param {(startMs: number) => void} onPick
 */
export function drawHours(box, counts, sinceMs, nowMs, pickedMs, onPick) {
  const hours = counts.map(({ time, count }) => ({ ms: Date.parse(time), count }));
  const lastMs = (hours.at(-1)?.ms ?? nowMs - HOUR_MS) + HOUR_MS;
  const endMs = sinceMs ? Math.max(nowMs, lastMs) : lastMs;
  const startMs = sinceMs ?? Math.min(hours[0]?.ms ?? endMs, endMs - 24 * HOUR_MS);
  const width = Math.max(box.clientWidth, 2 * LABEL_WIDTH);
  // Drawing the same again would take away a bar's tooltip and focus.
  const drawn = JSON.stringify([hours, startMs, endMs, width, pickedMs]);
  if (drawn === drawings.get(box)) return;
  drawings.set(box, drawn);

  const right = width - 14;
  const slots = (endMs - startMs) / HOUR_MS;
  const step = (right - LEFT) / slots;
  const x = (/** @type {number} */ ms) => LEFT + ((ms - startMs) / HOUR_MS) * step;
  const most = hours.reduce((highest, { count }) => Math.max(highest, count), 1);
  const levels = [0, most].flatMap((count) => {
    const y = count ? TOP : BOTTOM;
    return [
      svg("path", { class: "grid", d: `M${LEFT} ${y}H${right}` }),
      svg("text", { x: LEFT - 6, y: y + 4, "text-anchor": "end" }, figure(count)),
    ];
  });
  const every = Math.ceil(LABEL_WIDTH / step);
  const labels = Array.from({ length: Math.floor(slots / every) }, (_, i) => {
    const ms = startMs + i * every * HOUR_MS;
    return svg("text", { x: x(ms), y: HEIGHT - 5 }, hourText.format(ms));
  });
  const plot = svg("svg", { width, height: HEIGHT }, ...levels, ...labels);
  for (const { ms, count } of hours) {
    const height = Math.max(2, (count / most) * (BOTTOM - TOP));
    const shape = { x: x(ms), y: BOTTOM - height, width: Math.max(1.5, step * 0.9), height };
    const bar = svg(
      "rect",
      { class: ms === pickedMs ? "hour picked" : "hour", role: "button", tabindex: 0, ...shape },
      svg("title", {}, `${hourText.format(ms)}: ${figure(count)}`),
    );
    bar.addEventListener("click", () => onPick(ms));
    bar.addEventListener("keydown", (event) => {
      if (event instanceof KeyboardEvent && event.key === "Enter") onPick(ms);
    });
    plot.append(bar);
  }
  box.replaceChildren(plot);
}

/** @type {WeakMap<HTMLElement, string>} */
const drawings = new WeakMap();
