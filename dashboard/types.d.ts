// The fields of the host's responses that the dashboard reads. `lf schema openapi` lists them all.

export interface Status {
  pid: number;
  uptimeSeconds: number;
  modules: Module[];
  processes: Process[];
  listens: Listen[];
}

export interface Process {
  name: string;
  state: string;
  restarts: number;
  memoryBytes?: number;
  error?: string;
}

export interface Module extends Process {
  kind: string;
  calls: number;
  errors: number;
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
