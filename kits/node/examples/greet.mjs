import { defineModule } from "@lf/kit";

export default defineModule({
  adapterType: "greet",
  plugins: {
    package: "@acme/greet",
    plugins: {
      "say-hello": {
        spec: {
          argTypes: { name: "text" },
          requiredArgs: ["name"],
          output: { kind: "value", type: "text" },
        },
        run: ({ name }) => ({ text: `Hello, ${name}!` }),
      },
    },
  },
});
