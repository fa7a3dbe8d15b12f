// UTF-8, or UTF-16 with a byte order mark, as Windows PowerShell's `>` writes it. The mark is dropped.
export { legacyHookDecode as decodeText } from "@exodus/bytes/encoding-lite.js";
