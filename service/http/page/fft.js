// The spectral density of a clip. Browsers have no FFT for complex samples, or for any rate.

/**
 * In place. The length is a power of two.
 * @param {Float64Array} re
 * @param {Float64Array} im
 */
function transform(re, im) {
  const size = re.length;
  for (let i = 1, j = 0; i < size; i++) {
    let bit = size >> 1;
    for (; j & bit; bit >>= 1) j ^= bit;
    j ^= bit;
    if (i >= j) continue;
    for (const part of [re, im]) [part[i], part[j]] = [part[j] ?? 0, part[i] ?? 0];
  }
  for (let half = 1; half < size; half *= 2) {
    for (let k = 0; k < half; k++) {
      const cos = Math.cos((Math.PI * k) / half);
      const sin = -Math.sin((Math.PI * k) / half);
      for (let a = k, b = k + half; b < size; a += 2 * half, b += 2 * half) {
        const turnedRe = (re[b] ?? 0) * cos - (im[b] ?? 0) * sin;
        const turnedIm = (re[b] ?? 0) * sin + (im[b] ?? 0) * cos;
        re[b] = (re[a] ?? 0) - turnedRe;
        im[b] = (im[a] ?? 0) - turnedIm;
        re[a] = (re[a] ?? 0) + turnedRe;
        im[a] = (im[a] ?? 0) + turnedIm;
      }
    }
  }
}

/**
 * By Welch's method, with Hann windows that overlap by half and each segment's mean taken out. The
 * bins start at 0 Hz, or for IQ at minus half the rate.
 * @param {Signal} signal It has at least `size` samples.
 * @param {number} size
 * @param {number} rateHz
 */
export function densityOf(signal, size, rateHz) {
  const window = new Float64Array(size).map((_, i) => Math.sin((Math.PI * i) / size) ** 2);
  /** @type {(values: Float64Array, start: number) => Float64Array} */
  const segmentOf = (values, start) => {
    const segment = values.subarray(start, start + size);
    const mean = segment.reduce((a, b) => a + b) / size;
    return segment.map((value, i) => (value - mean) * (window[i] ?? 0));
  };
  const power = new Float64Array(size);
  let segments = 0;
  for (let start = 0; start + size <= signal.re.length; start += size / 2, segments++) {
    const re = segmentOf(signal.re, start);
    const im = signal.im ? segmentOf(signal.im, start) : new Float64Array(size);
    transform(re, im);
    for (let i = 0; i < size; i++)
      power[i] = (power[i] ?? 0) + (re[i] ?? 0) ** 2 + (im[i] ?? 0) ** 2;
  }
  const scale = 1 / (segments * rateHz * window.reduce((total, each) => total + each ** 2, 0));
  const bins = [...power].map((each) => each * scale);
  if (signal.im) return [...bins.slice(size / 2), ...bins.slice(0, size / 2)];
  return bins.slice(0, size / 2 + 1).map((each, i) => (i % (size / 2) ? 2 * each : each));
}
