import { text } from "node:stream/consumers";
import { serveOnLoopback } from "../../src/sandbox/loopback.ts";

/** Takes the default webhook message. The first one that holds `stallOn` gets no answer. */
export async function startReceiver({ stallOn }: { stallOn?: string } = {}) {
  const messages: string[] = [];
  let stalled = false;
  const server = await serveOnLoopback(async (request, response) => {
    const message = JSON.parse(await text(request)).text;
    if (stallOn && !stalled && message.includes(stallOn)) stalled = true;
    else response.end(void messages.push(message));
  });
  return { ...server, about: (node: string) => messages.filter((each) => each.includes(`Node: ${node} `)) };
}
