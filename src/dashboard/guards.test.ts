import { expect, test } from "vitest";
import { isOwnHost } from "./guards.ts";

test.for([
  { host: "localhost:8090", own: true },
  { host: "[::1]:8090", own: true },
  { host: "localhost.other.example", own: false },
  { host: "localhost:80@other.example", own: false },
  { host: undefined, own: false },
  { host: "192.0.2.1:8090", own: false },
  { host: "192.0.2.1:8090", listening: "0.0.0.0", own: true },
  { host: "other.example", listening: "0.0.0.0", own: false },
  { host: "Tide.Example:443", own: true },
])("Host $host, listening on $listening, is our own: $own", ({ host, listening = "127.0.0.1", own }) => {
  expect(isOwnHost(host, { listening, allowed: ["tide.example"] })).toBe(own);
});
