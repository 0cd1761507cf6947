// The ways in which a request fails. types/errors.d.ts says what each means.

/** A module may pass on its provider's silence with these codes, so they count whoever gave them. */
const SILENCE_CODES = ["timeout", "transport", "module_unavailable"];

export class LfError extends Error {
  name = this.constructor.name;
  notSent = false;
  outcomeUnknown = false;
}

export class SetupError extends LfError {
  notSent = true;
}

export class UnreachableError extends LfError {
  notSent = true;
}

export class NoHostError extends UnreachableError {}

export class LostError extends LfError {
  outcomeUnknown = true;
}

export class CutError extends LfError {}

export class SignatureError extends LfError {}

export class AbortError extends LfError {
  code = "ABORT_ERR";

  /**
   * @param {AbortSignal} signal
   * @param {boolean} [isWritten]
   */
  constructor(signal, isWritten = false) {
    super("the request was aborted", { cause: signal.reason });
    this.notSent = !isWritten;
    this.outcomeUnknown = isWritten;
  }
}

export class RefusedError extends LfError {
  /**
   * @param {number} status
   * @param {{ error: string, message?: string }} body
   */
  constructor(status, { error, message = error }) {
    super(message);
    this.status = status;
    this.code = error;
    this.notSent = status < 500 || error === "overloaded";
    this.outcomeUnknown = error === "store_failed";
  }
}

export class CallError extends LfError {
  /**
   * @param {import("@lf/client").CallFailure} failure
   * @param {string} [callId]
   */
  constructor({ code, message, retryable = false, dispatched, retryAfter, data }, callId) {
    super(message);
    this.callId = callId;
    this.code = code;
    this.retryable = retryable;
    this.dispatched = dispatched;
    this.retryAfter = retryAfter;
    this.data = data;
    this.notSent = dispatched === false;
    this.outcomeUnknown = dispatched ?? SILENCE_CODES.includes(code);
  }
}
