// Lines and zones as a piece of the configuration.

/** @param {string} text */
const quoted = (text) => JSON.stringify(text).replaceAll("\x7f", "\\u007f");

/** @param {string} key */
const keyOf = (key) => (/^[\w-]+$/.test(key) ? key : quoted(key));

/**
 * @param {unknown} value
 * @returns {string}
 */
function inline(value) {
  // In a value, a dollar sign that is not doubled may start a variable.
  if (typeof value === "string") return quoted(value.split("$").join("$$"));
  if (Array.isArray(value)) return `[${value.map(inline).join(", ")}]`;
  if (typeof value !== "object" || !value) return `${value}`;
  const members = Object.entries(value).map(([key, each]) => `${keyOf(key)} = ${inline(each)}`);
  return `{ ${members.join(", ")} }`;
}

/**
 * @param {string} source
 * @param {Counting} counting
 */
export function tomlOf(source, { stage, lines, zones }) {
  const rows = [`[sources.${keyOf(source)}.stages.${keyOf(stage)}]`];
  for (const [key, shapes] of Object.entries({ lines, zones })) {
    if (shapes.length > 0) rows.push(`${key} = [`, ...shapes.map((s) => `  ${inline(s)},`), "]");
  }
  return `${rows.join("\n")}\n`;
}
