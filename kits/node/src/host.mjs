// What a service knows of its host. Tests put a fake in its place.

/**
 * @typedef {object} Host
 * @property {string} declared The manifest's name for the module.
 * @property {Record<string, string | undefined>} env The variables that lead to the doors.
 * @property {(url: URL, init: RequestInit) => Promise<Response>} fetch Sends for `ctx.fetch`.
 * @property {(line: string) => void} log Takes the lines of `ctx.log`.
 */

/** @type {Omit<Host, "declared">} */
export const REAL_HOST = {
  env: process.env,
  fetch: (url, init) => fetch(url, init),
  log: (line) => console.error(line),
};
