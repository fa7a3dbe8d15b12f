import { gunzipSync, gzipSync } from "node:zlib";
import { UsageError } from "../../../runtime/errors.ts";
import { decodeText } from "../../../runtime/text.ts";

/** Of the input, packed and unpacked. */
export const MAX_INPUT_BYTES = 256 * 1024;
/** Of base64 and gzip, one inside another. */
const MAX_LAYERS = 4;
/** EC2's limit, which counts the bytes before base64. */
const MAX_USER_DATA_BYTES = 16 * 1024;

const tooLarge = (): UsageError =>
  new UsageError(`The user data is larger than ${MAX_INPUT_BYTES / 1024} KiB. Is it the right file?`);

const isGzip = (bytes: Buffer): boolean => bytes[0] === 0x1f && bytes[1] === 0x8b;

function gunzip(bytes: Buffer): Buffer {
  try {
    return gunzipSync(bytes, { maxOutputLength: MAX_INPUT_BYTES });
  } catch (cause) {
    if (cause instanceof RangeError) throw tooLarge();
    throw new UsageError("The user data is gzip, but damaged or cut short. Compress it again.", { cause });
  }
}

/** Undefined for bytes that are not text. */
function textOf(bytes: Buffer): string | undefined {
  const text = decodeText(bytes);
  return text.includes("\0") || text.includes("\uFFFD") ? undefined : text;
}

/** No kind of user data is spelt in base64's alphabet alone, so this cannot mistake one. */
function fromBase64(text: string): Buffer | undefined {
  const digits = text.replace(/\s/g, "");
  if (!/^[A-Za-z0-9+/]+={0,2}$/.test(digits)) return undefined;
  const bytes = Buffer.from(digits, "base64");
  if (!isGzip(bytes) && textOf(bytes) === undefined) return undefined;
  if (digits.length % 4 === 0) return bytes;
  throw new UsageError("The user data is base64, but cut short or not padded. Encode it again.");
}

/** As cloud-init does, goes by the first line: a carriage return in a Unix file is there on purpose. */
function withUnixLines(text: string): string {
  return /^[^\n]*\r\n/.test(text) ? text.replace(/(?<!\r)\r+\n/g, "\n") : text;
}

/** The text inside any layers of base64 and gzip. */
export function decodeUserData(input: Buffer): string {
  if (input.length > MAX_INPUT_BYTES) throw tooLarge();
  let bytes = input;
  for (let layers = 0; layers <= MAX_LAYERS; layers++) {
    if (isGzip(bytes)) {
      bytes = gunzip(bytes);
      continue;
    }
    const text = textOf(bytes);
    if (text === undefined) throw new UsageError("The user data is not UTF-8 text. Save it as UTF-8.");
    const inner = fromBase64(text);
    if (!inner) return withUnixLines(text);
    bytes = inner;
  }
  throw new UsageError(
    `The user data has more than ${MAX_LAYERS} layers of base64 and gzip. Decode it first.`,
  );
}

export interface Encoding {
  gzip: boolean;
  base64: boolean;
}

/** Throws if EC2 would refuse the result for its size. */
export function encodeUserData(text: string, { gzip, base64 }: Encoding): Buffer {
  const bytes = gzip ? gzipSync(text, { level: 9 }) : Buffer.from(text);
  if (bytes.length > MAX_USER_DATA_BYTES) {
    throw new UsageError(
      `With the boot gate the user data is ${bytes.length} bytes, and EC2 allows 16 KB (${MAX_USER_DATA_BYTES}). ` +
        `Shorten it by ${bytes.length - MAX_USER_DATA_BYTES} bytes${gzip ? "" : ", or add --gzip"}.`,
    );
  }
  return base64 ? Buffer.from(`${bytes.toString("base64")}\n`) : bytes;
}
