// A spectrum record as a plot: its density if it has one, or else its peaks.

import { figure, svg } from "./dom.js";

const WIDTH = 320;
const HEIGHT = 180;
const LEFT = 34;
const RIGHT = WIDTH - 12;
const TOP = 26;
const BOTTOM = HEIGHT - 22;
const RANGE_DB = 80;
const MAX_CHANNELS = 4;

/** @param {number} hz */
const hertz = (hz) => (Math.abs(hz) < 1000 ? `${figure(hz)} Hz` : `${figure(hz / 1000)} kHz`);

/**
 * Frequency and level. Bins that share a pixel give their highest, so that no tone is missed.
 * @param {Spectrum["channels"][number]} channel
 * @param {number} lowHz
 * @param {number} binHz
 * @returns {Point[]}
 */
function pointsOf({ psd, peaks }, lowHz, binHz) {
  if (!psd) return peaks.map(({ hz, amplitude }) => [hz ?? 0, 20 * Math.log10(amplitude ?? 0)]);
  const step = Math.ceil(psd.length / (RIGHT - LEFT));
  return Array.from({ length: Math.ceil(psd.length / step) }, (_, i) => {
    const highest = Math.max(...psd.slice(i * step, (i + 1) * step).map((power) => power ?? 0));
    return [lowHz + i * step * binHz, 10 * Math.log10(highest)];
  });
}

/**
 * @param {SVGElement} plot
 * @param {Spectrum} spectrum
 * @param {number} fftSize
 */
export function drawSpectrum(plot, { bin_hz: binHz, channels: all }, fftSize) {
  const channels = all.slice(0, MAX_CHANNELS);
  const highHz = Math.floor(fftSize / 2) * binHz;
  const isTwoSided = channels.some(
    ({ psd, peaks }) => psd?.length === fftSize || peaks.some(({ hz }) => (hz ?? 0) < 0),
  );
  const lowHz = isTwoSided ? -highHz : 0;
  const traces = channels.map((channel) => pointsOf(channel, lowHz, binHz));
  const loudest = Math.max(...traces.flat().map(([, db]) => db));
  const topDb = Number.isFinite(loudest) ? Math.ceil(loudest / 20) * 20 : 0;
  const x = (/** @type {number} */ hz) => LEFT + ((hz - lowHz) / (highHz - lowHz)) * (RIGHT - LEFT);
  const y = (/** @type {number} */ db) =>
    TOP + Math.min(1, (topDb - db) / RANGE_DB) * (BOTTOM - TOP);

  const levels = [0, 0.25, 0.5, 0.75, 1].flatMap((part) => {
    const db = topDb - part * RANGE_DB;
    return [
      svg("path", { class: "grid", d: `M${LEFT} ${y(db)}H${RIGHT}` }),
      svg("text", { x: LEFT - 5, y: y(db) + 4, "text-anchor": "end" }, `${db}`),
    ];
  });
  const frequencies = ["start", "middle", "end"].map((anchor, i) => {
    const hz = lowHz + ((highHz - lowHz) * i) / 2;
    return svg("text", { x: x(hz), y: HEIGHT - 7, "text-anchor": anchor }, hertz(hz));
  });
  const curves = channels.map(({ name, psd, peaks }, i) => {
    const steps = (traces[i] ?? []).map(([hz, db], index) =>
      psd ? `${index ? "L" : "M"}${x(hz)} ${y(db)}` : `M${x(hz)} ${BOTTOM}V${y(db)}m-3 0h6`,
    );
    const peakHz = peaks[0]?.hz;
    const label = [name?.slice(0, 6), typeof peakHz === "number" ? hertz(peakHz) : ""].join(" ");
    return svg(
      "g",
      { class: "channel" },
      svg("path", { class: "trace", d: steps.join("") }),
      svg("text", { x: LEFT + (i * (RIGHT - LEFT)) / channels.length, y: 15 }, label),
    );
  });
  const unit = svg("text", { x: LEFT - 5, y: 15, "text-anchor": "end" }, "dB");
  plot.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  plot.replaceChildren(unit, ...levels, ...frequencies, ...curves);
}
