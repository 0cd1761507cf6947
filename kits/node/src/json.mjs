// Reads and writes JSON in which an integer beyond 2^53 is a BigInt.

const LONG_NUMBER = /(?:^|[\s,:[])-?\d{16}/;
const LONG_INTEGER = /^-?\d{16,}$/;

/** The prefix of a placeholder for an integer. It is random, so no real string starts with it. */
const newMark = () => crypto.randomUUID();

/**
 * @param {string} text
 * @returns {any}
 */
export function parse(text) {
  const rounded = JSON.parse(text);
  if (!LONG_NUMBER.test(text)) return rounded;

  const mark = newMark();
  let marked = "";
  let copied = 0;
  for (const [token, start] of tokens(text)) {
    if (!LONG_INTEGER.test(token) || Number.isSafeInteger(Number(token))) continue;
    marked += `${text.slice(copied, start)}"${mark}${token}"`;
    copied = start + token.length;
  }
  if (!marked) return rounded;
  return JSON.parse(marked + text.slice(copied), (_, value) =>
    typeof value === "string" && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value,
  );
}

/** @param {unknown} value */
export function stringify(value) {
  try {
    return JSON.stringify(value);
  } catch {
    // The value probably holds a BigInt. Any other error is thrown again below.
    const mark = newMark();
    const marked = JSON.stringify(value, (_, item) =>
      typeof item === "bigint" ? mark + item : item,
    );
    return marked.replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1");
  }
}

/**
 * Returns the source text of one member of an object.
 * @param {string} text Valid JSON.
 * @param {string} name
 */
export function memberText(text, name) {
  let depth = 0;
  let previous = "";
  let from = 0;
  for (const [token, start] of tokens(text)) {
    if (depth === 1) {
      if (token === ":" && JSON.parse(previous) === name) from = start + 1;
      if (from && (token === "," || token === "}")) return text.slice(from, start);
    }
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    previous = token;
  }
  return undefined;
}

/**
 * Yields each token of valid JSON with its offset.
 * @param {string} text
 * @returns {Generator<[string, number]>}
 */
function* tokens(text) {
  const next = /[{}[\],:"]|[^\s{}[\],:"]+/g;
  for (let found = next.exec(text); found; found = next.exec(text)) {
    if (found[0] === '"') {
      // A pattern for a whole string would overflow the stack on a long one.
      let end = next.lastIndex;
      while (text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
      next.lastIndex = end + 1;
    }
    yield [text.slice(found.index, next.lastIndex), found.index];
  }
}
