import type { Fields, Json } from "./methods.js";

export type Cost = { microdollars: number; label: string }[];

export interface ModelRequest {
  /** What the call is for, as in `crm.formatLocation`. */
  label: string;
  system: string;
  userMessage: string;
  model?: string;
  effort?: string;
  maxTokens?: number;
  /** A JSON schema, which asks for the reply as `data`. */
  schema?: Fields;
  toolName?: string;
  toolDescription?: string;
}

export interface ModelAnswer {
  text: string;
  data?: Json;
  cost: Cost;
  usage?: { inputTokens: number; outputTokens: number };
}

export interface OcrRequest {
  /** A string is base64. */
  bytes: Uint8Array | string;
  contentType: string;
  name?: string;
  label: string;
}

export interface OcrAnswer {
  text: string;
  pages: number;
  cost: Cost;
}

export interface Browser {
  /** Opens a session. Fails with `browser_slot_empty` if there is no browser. */
  open(options?: {
    viewport?: { width: number; height: number };
    userAgent?: string;
  }): Promise<BrowserSession>;
}

/** One page in the browser. Sessions are limited, so close each one in a `finally` block. */
export interface BrowserSession {
  /** Runs `op` on the page, such as `goto` with a URL. */
  page(op: string, ...args: unknown[]): Promise<PageAnswer>;
  /** Runs `op`, such as `click`, on what `locator` finds. */
  at(
    locator: [{ selector: string }, ...Fields[]],
    op: string,
    ...args: unknown[]
  ): Promise<PageAnswer>;
  close(): Promise<void>;
}

export interface PageAnswer {
  value?: Json;
  /** In base64, the result of `screenshot` or `pdf`. */
  bytes?: string;
  /** The page's current URL. */
  url: string;
}
