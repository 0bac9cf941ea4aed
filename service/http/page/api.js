// Requests to the service. Paths are relative, so the page also works under a proxy's prefix.

/** A reply that is not a success. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} text
   */
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

// The token lasts as long as the tab, and goes in a header. Each status report renews a cookie with
// which `<img>` and `<video>` can read from `v1/`.
const TOKEN_KEY = "penstock-token";

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;

/** @param {string} token */
export function setToken(token) {
  // A header takes one character for each byte.
  sessionStorage.setItem(TOKEN_KEY, String.fromCharCode(...new TextEncoder().encode(token)));
}

/** Takes the token of a link, and leaves none in the address bar. False if there is none. */
export function takeLinkToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return false;
  setToken(token);
  history.replaceState(null, "", location.pathname + location.search);
  return true;
}

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {unknown} error */
export const causeOf = (error) =>
  error instanceof Refusal ? error.message : "the service does not answer";

function deadline(ms = 15_000) {
  const controller = new AbortController();
  setTimeout(() => controller.abort(), ms);
  return controller.signal;
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 */
async function get(path, signal = deadline(), headers = new Headers()) {
  if (hasToken()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`);
  const response = await fetch(path, { headers, signal });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
  return response;
}

/** @param {string} path */
export const getJson = async (path) => (await get(path)).json();

/**
 * @param {string} path
 * @param {number} most
 */
export async function getBytes(path, most) {
  const range = new Headers({ Range: `bytes=0-${most - 1}` });
  return (await get(path, deadline(120_000), range)).arrayBuffer();
}

/**
 * @param {StoredEvent} event
 * @param {"picture.jpg" | "clip"} part
 */
export const eventPath = ({ record, sink }, part) =>
  `v1/events/${encodeURIComponent(record.id)}/${part}?${new URLSearchParams({ sink })}`;

/** @returns {Promise<Status>} */
export const getStatus = () => getJson("v1/status");

/**
 * @param {string} source
 * @param {number} width
 */
export async function getSnapshot(source, width) {
  const path = `v1/sources/${encodeURIComponent(source)}/snapshot.jpg?width=${Math.ceil(width)}`;
  return createImageBitmap(await (await get(path)).blob());
}

/**
 * Reads these sources' records until the stream ends. `EventSource` cannot send a token.
 * @param {string[]} sources
 * @param {AbortSignal} signal
 * @param {(record: StageRecord) => void} onRecord
 * @param {(records: number) => void} onLost
 */
export async function readRecords(sources, signal, onRecord, onLost) {
  const query = new URLSearchParams([["every_s", "1"], ...sources.map((name) => ["source", name])]);
  const { body } = await get(`v1/records?${query}`, signal);
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const events = (rest + part.value).split("\n\n");
    rest = events.pop() ?? "";
    for (const event of events) {
      const json = event.slice(event.indexOf("{"));
      if (event.startsWith("data:")) onRecord(JSON.parse(json));
      if (event.startsWith("event: lost")) onLost(JSON.parse(json).records);
    }
  }
}
