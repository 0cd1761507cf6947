// Reads and writes JSON so that a number keeps every digit.
//
// An integer beyond 2^53 is a BigInt, and any other number that a float would round is a
// `LongNumber`. A number that only prints in another way, such as 1.50 or 1e3, stays a primitive,
// and its spelling is remembered with the object or array that holds it.

/** Matches wherever a number may print in another way than it was written. */
const UNUSUAL_NUMBER =
  /(?:^|[\s,:[])(?:-0(?![.\d])|-?(?:[\d.]{16}|[\d.]+[eE]|\d+\.\d*0(?!\d)|0\.0{6}))/;

/**
 * Holds the spellings, by holder and key, once there are any. They are global, since a module may
 * import one copy of the kit and run on another.
 * @type {{ spellings?: WeakMap<object, Map<string, string>> }}
 */
const shared = /** @type {any} */ (globalThis)[Symbol.for("@lf/kit.json")] ?? {};
Reflect.set(globalThis, Symbol.for("@lf/kit.json"), shared);

/** Computes as the nearest float, and prints with every digit. */
class LongNumber extends Number {
  #text;

  /** @param {string} text */
  constructor(text) {
    super(text);
    this.#text = text;
  }

  /** @param {number} [radix] */
  toString(radix) {
    return radix === undefined ? this.#text : super.toString(radix);
  }
}

/** The prefix of a placeholder for a number. It is random, so no real string starts with it. */
const newMark = () => crypto.randomUUID();

/** @param {string} text */
const significantDigits = (text) => /[1-9](?:\d*[1-9])?/.exec(text.replace(/e.*|\./gi, ""))?.[0];

/** @type {(holder: object, key: string, text: string) => unknown} */
function readNumber(holder, key, text) {
  const number = Number(text);
  if (/^-?\d+$/.test(text) && !Number.isSafeInteger(number)) return BigInt(text);
  shared.spellings ??= new WeakMap();
  if (significantDigits(text) !== significantDigits(String(number))) return new LongNumber(text);
  shared.spellings.set(holder, (shared.spellings.get(holder) ?? new Map()).set(key, text));
  return number;
}

/** @type {(holder: object, key: string, item: unknown) => string | undefined} */
function numberText(holder, key, item) {
  if (typeof item === "bigint") return String(item);
  if (item instanceof Number) return /^-?\d/.test(String(item)) ? String(item) : undefined;
  const spelling = typeof item === "number" ? shared.spellings?.get(holder)?.get(key) : undefined;
  return Object.is(Number(spelling), item) ? spelling : undefined;
}

/**
 * @param {string} text
 * @returns {any}
 */
export function parse(text) {
  const rounded = JSON.parse(text);
  if (!UNUSUAL_NUMBER.test(text)) return rounded;

  const mark = newMark();
  let marked = "";
  let copied = 0;
  for (const [token, start] of tokens(text)) {
    if (!/^-?\d/.test(token)) continue;
    if (String(Number(token)) === token && !/^-?\d{16,}$/.test(token)) continue;
    marked += `${text.slice(copied, start)}"${mark}${token}"`;
    copied = start + token.length;
  }
  if (!marked) return rounded;
  return JSON.parse(marked + text.slice(copied), function (key, value) {
    const isMarked = typeof value === "string" && value.startsWith(mark);
    return isMarked ? readNumber(this, key, value.slice(mark.length)) : value;
  });
}

/** @param {unknown} value */
export function stringify(value) {
  try {
    if (!shared.spellings) return JSON.stringify(value);
  } catch {
    // The value probably holds a BigInt. Any other error is thrown again below.
  }
  const mark = newMark();
  const marked = JSON.stringify(value, function (key, item) {
    const text = numberText(this, key, item);
    return text === undefined ? item : mark + text;
  });
  return marked?.includes(mark)
    ? marked.replace(new RegExp(`"${mark}([^"]+)"`, "g"), "$1")
    : marked;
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
