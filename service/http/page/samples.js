// A sensor's clip as a waveform and a spectrum. Its SigMF metadata says how to read it, WAV or not.

import { getBytes, getJson } from "./api.js";
import { duration, figure, html, svg } from "./dom.js";
import { densityOf } from "./fft.js";
import { drawSpectrum } from "./spectrum.js";

const MAX_BYTES = 32 << 20;
const MAX_CHANNELS = 4;
const MAX_FFT_SIZE = 2048;
const WIDTH = 320;
const HEIGHT = 180;
const LEFT = 40;
const RIGHT = WIDTH - 8;
const TOP = 12;
const BOTTOM = HEIGHT - 22;

/**
 * @param {ArrayBuffer} bytes
 * @param {Sigmf} meta
 * @returns {Signal[]}
 */
function signalsOf(bytes, meta) {
  const type = meta.global["core:datatype"];
  const form = /^([rc])f(32|64)_le$/.exec(type);
  if (!form) throw new RangeError(`samples of the type ${type} cannot be shown; download them`);
  const parts = form[1] === "c" ? 2 : 1;
  const Numbers = form[2] === "32" ? Float32Array : Float64Array;
  const channels = meta.global["core:num_channels"] ?? 1;
  const start = meta.captures[0]?.["core:header_bytes"] ?? 0;
  const stride = parts * channels;
  const length = Math.floor((bytes.byteLength - start) / Numbers.BYTES_PER_ELEMENT / stride);
  if (length < 2) throw new RangeError("it has too few samples to show");
  const all = new Numbers(bytes.slice(start, start + length * stride * Numbers.BYTES_PER_ELEMENT));
  /** @param {number} first */
  const column = (first) =>
    new Float64Array(length).map((_, i) => {
      const value = all[first + i * stride] ?? 0;
      return Number.isFinite(value) ? value : 0;
    });
  return Array.from({ length: Math.min(channels, MAX_CHANNELS) }, (_, channel) => ({
    re: column(channel * parts),
    im: parts === 2 ? column(channel * parts + 1) : undefined,
  }));
}

/**
 * The least and the most in each pixel, so that no spike is missed. IQ gives its magnitude.
 * @param {Signal} signal
 * @returns {Point[]}
 */
function extremesOf({ re, im }) {
  const values = im ? re.map((value, i) => Math.hypot(value, im[i] ?? 0)) : re;
  const step = Math.ceil(values.length / (RIGHT - LEFT));
  return Array.from({ length: Math.ceil(values.length / step) }, (_, i) => {
    const part = values.subarray(i * step, (i + 1) * step);
    return [part.reduce((a, b) => Math.min(a, b)), part.reduce((a, b) => Math.max(a, b))];
  });
}

/**
 * @param {Signal[]} signals
 * @param {number} seconds
 */
function waveformOf(signals, seconds) {
  const traces = signals.map(extremesOf);
  const [low, high] = [Math.min(...traces.flat(2)), Math.max(...traces.flat(2))];
  const y = (/** @type {number} */ value) =>
    BOTTOM - (high > low ? (value - low) / (high - low) : 0.5) * (BOTTOM - TOP);
  const levels = [low, (low + high) / 2, high].flatMap((value) => [
    svg("path", { class: "grid", d: `M${LEFT} ${y(value)}H${RIGHT}` }),
    svg("text", { x: LEFT - 5, y: y(value) + 4, "text-anchor": "end" }, figure(value)),
  ]);
  const curves = traces.map((trace) => {
    const steps = trace.map(([least, most], i) => {
      const x = LEFT + (i * (RIGHT - LEFT)) / (trace.length - 1);
      return `${i ? "L" : "M"}${x} ${y(least)}V${y(most)}`;
    });
    return svg("g", { class: "channel" }, svg("path", { class: "trace", d: steps.join("") }));
  });
  return svg(
    "svg",
    { class: "waveform", viewBox: `0 0 ${WIDTH} ${HEIGHT}` },
    ...levels,
    svg("text", { x: LEFT, y: HEIGHT - 7 }, "0"),
    svg("text", { x: RIGHT, y: HEIGHT - 7, "text-anchor": "end" }, duration(seconds)),
    ...curves,
  );
}

/**
 * Throws a `RangeError` that says why, if the samples are there but cannot be shown.
 * @param {string} path The clip's, with a query.
 */
export async function plotSamples(path) {
  /** @type {Sigmf} */
  const meta = await getJson(`${path}&part=meta`);
  const bytes = await getBytes(path, MAX_BYTES);
  const signals = signalsOf(bytes, meta);
  const rateHz = meta.global["core:sample_rate"];
  const length = signals[0]?.re.length ?? 0;
  const size = Math.min(MAX_FFT_SIZE, 2 ** Math.floor(Math.log2(length)));
  const binHz = rateHz / size;
  const channels = signals.map((signal, i) => {
    const psd = densityOf(signal, size, rateHz);
    const hz = (psd.indexOf(Math.max(...psd)) - (signal.im ? size / 2 : 0)) * binHz;
    const name = meta.global["penstock:channel_names"]?.[i];
    return { name, psd, peaks: [{ hz, amplitude: null }] };
  });
  const spectrum = svg("svg", { class: "spectrum" });
  drawSpectrum(spectrum, { bin_hz: binHz, channels }, size);
  const plots = html("div", { class: "plots" }, waveformOf(signals, length / rateHz), spectrum);
  if (bytes.byteLength === MAX_BYTES) plots.append(html("p", { class: "dim" }, "Its start only"));
  return plots;
}
