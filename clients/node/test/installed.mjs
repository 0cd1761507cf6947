// Run from a folder in which the packed client is installed.

import assert from "node:assert/strict";
import { Client, UnreachableError } from "@lf/client";

const lf = new Client({ url: "unix:missing.sock", token: "token" });
await assert.rejects(lf.module("crm").catalog(), UnreachableError);
