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

// The token lasts as long as the tab. It goes in a header, never in a URL or a cookie.
const TOKEN_KEY = "penstock-token";

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;

/** @param {string} token */
export function setToken(token) {
  // A header takes one character for each byte.
  sessionStorage.setItem(TOKEN_KEY, String.fromCharCode(...new TextEncoder().encode(token)));
}

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {unknown} error */
export const causeOf = (error) =>
  error instanceof Refusal ? error.message : "the service does not answer";

function deadline() {
  const controller = new AbortController();
  setTimeout(() => controller.abort(), 15_000);
  return controller.signal;
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 */
async function get(path, signal = deadline()) {
  const headers = new Headers();
  if (hasToken()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`);
  const response = await fetch(path, { headers, signal });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
  return response;
}

/** @returns {Promise<Status>} */
export const getStatus = async () => (await get("v1/status")).json();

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
