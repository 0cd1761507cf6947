// Checks a `fire` post, as Standard Webhooks specifies.

import { createHmac, timingSafeEqual } from "node:crypto";
import { SetupError, SignatureError } from "./errors.mjs";
import { parse } from "./json.mjs";

const TOLERANCE_MS = 5 * 60_000;
const KEY = /^(?:whsec_)?([A-Za-z0-9+/]{2,}={0,2})$/;

/** @type {typeof import("@lf/client").verify} */
export function verify(key, headers, body, { toleranceMs = TOLERANCE_MS } = {}) {
  const secret = KEY.exec(key?.trim() ?? "")?.[1];
  if (!secret) throw new SetupError("the signing key must be `whsec_…`, from `lf events key`");
  if (typeof body !== "string" && !(body instanceof Uint8Array)) {
    throw new TypeError("`verify` needs the body exactly as it came, and not parsed");
  }
  const [id, timestamp, signatures] = ["id", "timestamp", "signature"].map((name) =>
    header(headers, `webhook-${name}`),
  );
  if (
    !/^\d+$/.test(timestamp) ||
    !(Math.abs(Date.now() - Number(timestamp) * 1000) <= toleranceMs)
  ) {
    throw new SignatureError("the post's timestamp is too far from now; it may be a replay");
  }
  const hmac = createHmac("sha256", Buffer.from(secret, "base64"));
  const wanted = Buffer.from(
    `v1,${hmac.update(`${id}.${timestamp}.`).update(body).digest("base64")}`,
  );
  const given = signatures.split(" ").map((signature) => Buffer.from(signature));
  if (!given.some((bytes) => bytes.length === wanted.length && timingSafeEqual(bytes, wanted))) {
    throw new SignatureError("the post was not signed with this key, or has been changed");
  }
  return parse(Buffer.from(body).toString());
}

/** @type {(headers: import("@lf/client").PostHeaders, name: string) => string} */
function header(headers, name) {
  const value =
    typeof headers.get === "function"
      ? headers.get(name)
      : Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1];
  if (!value) throw new SignatureError(`the post has no ${name} header`);
  return [value].flat().join(" ");
}
