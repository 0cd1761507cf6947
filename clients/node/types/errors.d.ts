import type { Json } from "./records.js";

/** A failed request. With neither flag, the request was carried out and failed. */
export class LfError extends Error {
  /** The request certainly changed nothing, so it is safe to make again. */
  readonly notSent: boolean;
  /** The request may have taken effect. Making it again may do its work twice. */
  readonly outcomeUnknown: boolean;
}

/** The URL, token, key or project that the client was given is not valid. */
export class SetupError extends LfError {}

/** No connection to the host could be made. */
export class UnreachableError extends LfError {}

/** No host runs the project. */
export class NoHostError extends UnreachableError {}

/** The request was written, and no answer came from the host. */
export class LostError extends LfError {}

/** A download stopped before its end. The bytes read so far are incomplete. */
export class CutError extends LfError {}

/** A post is unsigned, wrongly signed or too old. */
export class SignatureError extends LfError {}

/** The caller's signal ended the request. `cause` is the signal's reason. */
export class AbortError extends LfError {
  readonly code: "ABORT_ERR";
}

/** The host refused the request: a wrong token, an unknown module or listen, a bad body. */
export class RefusedError extends LfError {
  constructor(status: number, body: { error: string; message?: string });
  readonly status: number;
  /** Such as `not_found` or `unauthorized`. */
  readonly code: string;
}

export interface CallFailure {
  code: string;
  message: string;
  retryable?: boolean;
  dispatched?: boolean;
  retryAfter?: number;
  data?: Json;
}

/** A call or a write failed, in the module or on the way to it. */
export class CallError extends LfError {
  /** The id for `lf calls show`, if a call was made. */
  readonly callId: string | undefined;
  constructor(failure: CallFailure);
  /** The module's own code, or one of the host's, such as `timeout`. */
  readonly code: string;
  /** Whether the call may succeed another time. */
  readonly retryable: boolean;
  /** Whether the module may have seen the call. A module's own error has none. */
  readonly dispatched: boolean | undefined;
  /** The seconds to wait before another call. */
  readonly retryAfter: number | undefined;
  readonly data: Json;
}
