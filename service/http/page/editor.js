// The dialog in which clicks on a live picture make lines and zones. It changes nothing itself.

import { getSnapshot, sleep } from "./api.js";
import { byId, html, setText } from "./dom.js";
import { tomlOf } from "./toml.js";

const WIDTH = 960;
/** A click this near to a point, in pixels on the screen, is a click on it. */
const NEAR = 12;

const dialog = byId("editor", HTMLDialogElement);
const canvas = byId("drawing", HTMLCanvasElement);
const stageChoice = byId("stage", HTMLSelectElement);
const zoneMode = byId("mode-zone", HTMLInputElement);
const shapeName = byId("shape-name", HTMLInputElement);
const toml = byId("toml", HTMLElement);
const copy = byId("copy", HTMLButtonElement);

/**
 * @typedef {object} Sketch
 * @property {Source} source
 * @property {ImageBitmap | HTMLCanvasElement} picture
 * @property {(Line | Zone)[]} shapes The finished ones.
 * @property {Point[]} points Of the shape being drawn, in fractions of the picture.
 */

/** @type {Sketch | undefined} */
let sketch;

/**
 * A source's list replaces the pipeline's, so what is there already must be in it too.
 * @param {Sketch} of
 * @returns {Counting}
 */
function countingOf({ source, shapes }) {
  const old = source.counting[stageChoice.selectedIndex];
  return {
    stage: old?.stage ?? "count",
    lines: [...(old?.lines ?? []), ...shapes.flatMap((each) => ("from" in each ? [each] : []))],
    zones: [...(old?.zones ?? []), ...shapes.flatMap((each) => ("from" in each ? [] : [each]))],
  };
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Point[]} points
 * @param {string} name Empty for the shape being drawn.
 */
function drawShape(pen, points, name) {
  /** @type {Point[]} */
  const pixels = points.map(([x, y]) => [x * canvas.width, y * canvas.height]);
  pen.beginPath();
  for (const [x, y] of pixels) pen.lineTo(x, y);
  if (name) {
    pen.closePath();
    pen.fillStyle = "#ff5ad933";
    pen.fill();
  }
  pen.lineWidth = 3;
  pen.strokeStyle = pen.fillStyle = "#ff5ad9";
  pen.stroke();
  pen.font = "600 16px system-ui, sans-serif";
  for (const [i, [x, y]] of pixels.entries()) {
    pen.beginPath();
    pen.arc(x, y, i === 0 ? 7 : 4, 0, 2 * Math.PI);
    pen.fill();
    if (i === 0) pen.fillText(name, x + 11, y - 9);
  }
}

function render() {
  const pen = canvas.getContext("2d");
  if (!sketch || !pen) return;
  const { source, picture, shapes, points } = sketch;
  canvas.width = WIDTH;
  canvas.height = Math.round((WIDTH * picture.height) / picture.width);
  pen.drawImage(picture, 0, 0, canvas.width, canvas.height);
  for (const shape of shapes) {
    drawShape(pen, "from" in shape ? [shape.from, shape.to] : shape.polygon, shape.name);
  }
  drawShape(pen, points, "");

  const hint = zoneMode.checked
    ? "Click each corner, then the first one again."
    : "Click both ends. Directions are as seen from the first to the second.";
  setText(byId("hint", HTMLElement), `${hint} Then put this in the configuration.`);
  const notes = [
    source.counting.length > 0 ? "" : "# The pipeline needs track and count stages.\n",
    source.name.includes("/") ? "# For a file of a glob, keep only the name before the /.\n" : "",
  ];
  setText(toml, notes.join("") + tomlOf(source.name, countingOf(sketch)));
}

/**
 * The name that was typed, or `stem`, with a number if it is taken.
 * @param {Sketch} of
 * @param {string} stem
 */
function takeName(of, stem) {
  const { lines, zones } = countingOf(of);
  const taken = new Set([...lines, ...zones].map(({ name }) => name));
  const wanted = shapeName.value.trim() || stem;
  shapeName.value = "";
  let name = wanted;
  for (let number = 2; taken.has(name); number += 1) name = `${wanted}_${number}`;
  return name;
}

/** @param {MouseEvent} click */
function addPoint(click) {
  if (!sketch) return;
  const box = canvas.getBoundingClientRect();
  const fraction = (/** @type {number} */ part) => +Math.min(1, Math.max(0, part)).toFixed(3);
  const x = fraction((click.clientX - box.left) / box.width);
  const y = fraction((click.clientY - box.top) / box.height);
  const { points, shapes } = sketch;
  const [first] = points;
  const isOnOld = points.some(
    (old) => Math.hypot((old[0] - x) * box.width, (old[1] - y) * box.height) < NEAR,
  );
  if (isOnOld && points.length >= 3) {
    shapes.push({ name: takeName(sketch, "zone"), polygon: points.splice(0) });
  } else if (!isOnOld && first && !zoneMode.checked) {
    shapes.push({ name: takeName(sketch, "line"), from: first, to: [x, y] });
    points.pop();
  } else if (!isOnOld) {
    points.push([x, y]);
  }
  render();
}

/**
 * @param {Source} source
 * @param {HTMLCanvasElement} preview It is shown until a larger picture comes.
 */
export async function openEditor(source, preview) {
  /** @type {Sketch} */
  const own = { source, picture: preview, shapes: [], points: [] };
  sketch = own;
  setText(byId("editor-title", HTMLElement), source.name);
  stageChoice.replaceChildren(...source.counting.map(({ stage }) => html("option", {}, stage)));
  stageChoice.hidden = source.counting.length < 2;
  dialog.showModal();
  while (dialog.open && sketch === own) {
    render();
    await sleep(own.picture === preview ? 100 : 500);
    if (document.hidden) continue;
    // The last picture will do to draw on.
    const picture = await getSnapshot(source.name, WIDTH).catch(() => sleep(1000));
    if (!(picture instanceof ImageBitmap)) continue;
    if (own.picture instanceof ImageBitmap) own.picture.close();
    own.picture = picture;
  }
}

canvas.addEventListener("click", addPoint);
dialog.addEventListener("change", ({ target }) => {
  if (target !== shapeName) sketch?.points.splice(0);
  render();
});
byId("undo", HTMLButtonElement).addEventListener("click", () => {
  if (!sketch?.points.pop()) sketch?.shapes.pop();
  render();
});
byId("close", HTMLButtonElement).addEventListener("click", () => dialog.close());
// Browsers give the clipboard only to pages from localhost or over HTTPS.
copy.hidden = !isSecureContext;
copy.addEventListener("click", () => navigator.clipboard.writeText(toml.textContent ?? ""));
