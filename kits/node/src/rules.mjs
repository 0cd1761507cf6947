// Checks that a manifest's declarations are consistent. Each check yields its problems.

/** @import { CredentialSpec, Inbound, Limit } from "@lf/kit" */
/** @import { Manifest } from "./module.mjs" */

import { excerpt } from "./errors.mjs";
import { camelCase } from "./plugins.mjs";

const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;

/** @param {Manifest} manifest */
export function* checkManifest(manifest) {
  const { settings, credentials, periodic, listenConfig, limits, poll, plugins } = manifest;
  yield* checkKind(manifest);
  yield* checkMethods(manifest);
  yield* checkUnique("settings", settings?.map(nameOf));
  yield* checkUnique("credentials", credentials?.map(nameOf));
  yield* checkUnique("positionArgs", manifest.positionArgs?.map(nameOf));
  yield* checkUnique("periodic", periodic?.map(nameOf));
  yield* checkUnique("plugins.plugins", plugins?.plugins.map(nameOf).map(camelCase));
  const listenKeys = listenConfig?.map(({ key }) => key);
  yield* checkUnique("listenConfig", listenKeys);
  for (const [at, spec] of credentials?.entries() ?? []) {
    yield* checkCredential(`credentials[${at}]`, spec);
  }
  for (const [at, limit] of limits?.entries() ?? []) yield* checkLimit(`limits[${at}]`, limit);
  for (const [at, task] of periodic?.entries() ?? []) {
    if (!task.intervalSeconds) yield `periodic[${at}].intervalSeconds: must be more than zero`;
  }
  if (poll && !poll.intervalSeconds) yield "poll.intervalSeconds: must be more than zero";
  if (plugins && !plugins.package) yield "plugins.package: is empty";
  if (manifest.inbound) yield* checkInbound(manifest.inbound);
  yield* checkHeader("authStrategy.header", manifest.authStrategy?.header);
}

/** @param {{ name: string }} named */
const nameOf = ({ name }) => name;

/** @param {Manifest} manifest */
function* checkKind({ kind, adapterType, slot, plugins }) {
  if (kind === "core" && !slot) yield "slot: missing; a core module names what it fills";
  if (kind !== "core" && slot) yield "slot: only a module of `kind: core` fills one";
  if (kind === "plugin" && !plugins) yield "plugins: missing; `kind: plugin` needs them";
  if (kind !== "adapter") return;
  if (!adapterType) {
    yield "adapterType: missing; an adapter needs a slug, such as `acme_crm`";
  } else if (!/^[a-z][a-z0-9_]*$/.test(adapterType)) {
    yield `adapterType: \`${excerpt(adapterType)}\` is not a valid name; use lower-case letters, digits and \`_\`, starting with a letter`;
  } else if (["callback", "ask"].includes(adapterType)) {
    yield `adapterType: \`${adapterType}\` is reserved by the protocol; choose another name`;
  }
}

/**
 * Checks that each declaration has its method, and each method its declaration.
 * @param {Manifest} manifest
 */
function* checkMethods({ methods, poll, periodic, inbound, credentials }) {
  /** @type {[string, unknown, string][]} */
  const pairs = [
    ["poll", poll, "poll"],
    ["periodic", periodic?.length, "runPeriodic"],
    ["inbound.scheme: module", inbound?.scheme === "module", "checkInbound"],
  ];
  for (const [declaration, declared, method] of pairs) {
    if (Boolean(declared) === methods.includes(method)) continue;
    // A module whose edges are polled gives their intervals in `describe`.
    if (method === "poll" && !declared) continue;
    yield declared
      ? `methods: \`${declaration}\` is declared, so list \`${method}\``
      : `methods: \`${method}\` is listed, so declare \`${declaration}\``;
  }
  if (methods.includes("refreshCredential") && !credentials?.length) {
    yield "methods: `refreshCredential` is listed, so declare `credentials`";
  }
}

/**
 * @param {string} path
 * @param {string[]} names
 */
function* checkUnique(path, names = []) {
  for (const [at, name] of names.entries()) {
    if (!name) yield `${path}[${at}]: its name is empty`;
    else if (names.indexOf(name) < at)
      yield `${path}[${at}]: \`${excerpt(name)}\` is declared twice`;
  }
}

/**
 * @param {string} path
 * @param {CredentialSpec} spec
 */
function* checkCredential(path, { name, kind, fields, oauth2 }) {
  if (/[^!-~]|[A-Z]/.test(name)) yield `${path}.name: must be ASCII lower case, without spaces`;
  yield* checkUnique(`${path}.fields`, fields?.map(nameOf));
  if (kind === "oauth2" && !oauth2) yield `${path}.oauth2: missing; \`kind: oauth2\` needs it`;
  for (const key of /** @type {const} */ (["authorizeUrl", "tokenUrl"])) {
    if (oauth2 && !(/^https?:\/\//i.test(oauth2[key]) && URL.canParse(oauth2[key]))) {
      yield `${path}.oauth2.${key}: must be an \`https://\` or \`http://\` URL`;
    }
  }
}

/**
 * @param {string} path
 * @param {Limit} limit
 */
function* checkLimit(path, { calls, per, concurrent }) {
  if (!calls !== !per) {
    yield `${path}: \`calls\` and \`per\` go together`;
  } else if (!per && !concurrent) {
    yield `${path}: give \`calls\` and \`per\`, or \`concurrent\``;
  } else if (per && !(Number(per.trim().replace(/(ms|[smhd])$/, "")) > 0)) {
    yield `${path}.per: must be a duration above zero, such as 500ms, 10s, 1m, 1h or 1d`;
  }
}

/** @param {Inbound} inbound */
function* checkInbound({ providerKey, scheme, signatureHeaders, intercepts, deliveryId }) {
  if (!providerKey) yield "inbound.providerKey: is empty";
  for (const [key, list] of Object.entries({ signatureHeaders, intercepts })) {
    if (scheme === "module" && list?.length) {
      yield `inbound.${key}: leave it out: with \`scheme: module\`, the host verifies nothing itself`;
    }
  }
  for (const [at, name] of signatureHeaders?.entries() ?? []) {
    if (!HEADER_NAME.test(name) || /[A-Z]/.test(name)) {
      yield `inbound.signatureHeaders[${at}]: \`${excerpt(name)}\` is not a header name in lower case`;
    }
  }
  yield* checkHeader("inbound.deliveryId.header", deliveryId?.header);
}

/**
 * @param {string} path
 * @param {string} [name]
 */
function* checkHeader(path, name) {
  if (typeof name === "string" && !HEADER_NAME.test(name)) {
    yield `${path}: \`${excerpt(name)}\` is no header name`;
  }
}
