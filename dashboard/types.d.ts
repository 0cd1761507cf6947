// The fields of the host's responses that the dashboard reads. `lf schema openapi` lists them all.

export interface Status {
  pid: number;
  uptimeSeconds: number;
  modules: Module[];
  listens: Listen[];
}

export interface Module {
  name: string;
  kind: string;
  state: string;
  restarts: number;
  memoryBytes?: number;
  calls: number;
  errors: number;
  error?: string;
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
  error?: string;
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
