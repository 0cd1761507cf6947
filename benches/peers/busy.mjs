// A module that spends a couple of milliseconds of CPU on each call.
import { pbkdf2Sync } from "node:crypto";

export default {
  adapterType: "busy",
  methods: { work: () => pbkdf2Sync("password", "salt", 5000, 32, "sha256").length },
};
