// A package of plugins: functions that take named arguments.

import { defineModule } from "@lf/kit";

export default defineModule({
  adapterType: "my_module",
  plugins: {
    package: "@local/my_module",
    plugins: {
      greet: {
        spec: {
          description: "Greets someone by name.",
          argTypes: { name: "text" },
          requiredArgs: ["name"],
          output: { kind: "value", type: "text" },
        },
        run: ({ name }) => ({ text: `Hello, ${name}!` }),
      },
    },
  },
});
