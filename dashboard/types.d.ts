// The fields of the host's responses that the dashboard reads. `lf schema openapi` lists them all.

export interface Status {
  pid: number;
  uptimeSeconds: number;
  reloads: number;
  modules: Module[];
  processes: Process[];
  listens: Listen[];
  createdListens: number;
  webhooks: Webhook[];
  webhookRefusals?: Refusals[];
  throttles?: { module: string; connection?: string; secondsLeft: number }[];
  schedules: { module: string; kind: string; name: string; lastRun?: string; error?: string }[];
  failingConnections: { name: string; module: string; error: string }[];
  storeError?: string;
  droppedLogLines: number;
}

export interface Process {
  name: string;
  state: string;
  pids: number[];
  restarts: number;
  uptimeSeconds?: number;
  memoryBytes?: number;
  lastExit?: { at: string; reason: string };
  error?: string;
}

export interface Module extends Process {
  kind: string;
  calls: number;
  errors: number;
  costMicrodollars: number;
}

export interface Listen {
  name: string;
  module?: string;
  delivery: string;
  pending: number;
  dead: number;
  error?: string;
}

export interface Receipt {
  id: string;
  listen: string;
  receivedAt: string;
  state: string;
  attempts: number;
  error?: string;
}

export interface Webhook {
  module: string;
  entry: string;
  url: string;
  state: string;
  pending: number;
  dead: number;
  error?: string;
}

export interface Refusals {
  module: string;
  entry: string;
  cause: string;
  count: number;
  error: string;
}

export interface Delivery {
  id: string;
  module: string;
  entry: string;
  receivedAt: string;
  state: string;
  deliveryId?: string;
  contentType?: string;
  size?: number;
  events?: number;
  cause?: string;
  error?: string;
  body?: string;
}

export interface Call {
  id: string;
  startedAt: string;
  module: string;
  method: string;
  connection?: string;
  token?: string;
  run?: string;
  internal: boolean;
  outcome: string;
  dispatched: boolean;
  error?: { code: string; message: string };
  timings: Record<"totalMs" | "waitingMs" | "limiterMs" | "refreshMs" | "moduleMs", number>;
  params?: Captured;
  result?: Captured;
  command?: string;
}

export interface Captured {
  text: string;
  bytes: number;
  cut: boolean;
}

export interface LogLine {
  time: string;
  level: string;
  module?: string;
  message: string;
}

export interface Catalog {
  types: {
    typeId: string;
    displayName: string;
    collectionName?: string;
    readable: boolean;
    writable: boolean;
    fields: { displayName: string; kind: string; required: boolean; writable: boolean }[];
  }[];
  plugins: {
    name: string;
    spec: { requiredArgs?: string[]; argTypes?: Record<string, unknown> };
  }[];
  actions: { name: string; input: { name: string; type: string; required: boolean }[] }[];
}
