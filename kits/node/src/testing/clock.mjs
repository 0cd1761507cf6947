// Gives each module under test its own time. `Date` reads the clock of the call that it runs in, so
// tests that run at once do not disturb each other, and there is nothing to restore.

/** @import { Clock } from "@lf/kit/testing" */

import { AsyncLocalStorage } from "node:async_hooks";

/** @type {AsyncLocalStorage<FakeClock>} */
const current = new AsyncLocalStorage();
const RealDate = Date;
const now = () => current.getStore()?.now() ?? RealDate.now();

const ScopedDate = new Proxy(RealDate, {
  construct: (target, args, as) => Reflect.construct(target, args.length ? args : [now()], as),
  apply: () => new RealDate(now()).toString(),
  get: (target, key) => (key === "now" ? now : Reflect.get(target, key)),
});

/** @implements {Clock} */
export class FakeClock {
  /** @type {number | undefined} Until the clock is set, it shows the real time. */
  #time;

  now() {
    return this.#time ?? RealDate.now();
  }

  /** @param {Date | string | number} time */
  set(time) {
    const ms = new RealDate(time).getTime();
    if (Number.isNaN(ms)) throw new TypeError(`clock: ${time} is no time; give a Date or ISO 8601`);
    this.#time = ms;
    globalThis.Date = ScopedDate;
  }

  /** @param {number} ms */
  advance(ms) {
    this.set(this.now() + ms);
  }

  /** @type {<T>(work: () => T) => T} */
  run(work) {
    return current.run(this, work);
  }
}
