// Shows what a module under the service is given, and what it can read.

import { readFile } from "node:fs/promises";
import { defineModule } from "@lf/kit";

const output = { kind: "value", type: "text" };

export default defineModule({
  adapterType: "on_node",
  plugins: {
    package: "@local/on_node",
    plugins: {
      token: {
        spec: { description: "Gives the module's secret.", argTypes: {}, requiredArgs: [], output },
        run: () => ({ text: process.env.MODULE_TOKEN }),
      },
      read: {
        spec: {
          description: "Reads a file.",
          argTypes: { path: "text" },
          requiredArgs: ["path"],
          output,
        },
        run: async ({ path }) => ({ text: await readFile(path, "utf8").catch(() => "unreadable") }),
      },
    },
  },
});
