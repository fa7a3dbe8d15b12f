import { readFile } from "node:fs/promises";
import type { IncomingMessage, OutgoingHttpHeaders, RequestListener } from "node:http";
import { text } from "node:stream/consumers";
import type { Log } from "../runtime/log.ts";
import { SECOND } from "../runtime/time.ts";
import type { Feed } from "./feed.ts";
import { type Hosts, isJson, isOwnHost, isOwnPage, SECURITY_HEADERS } from "./guards.ts";
import { CLOCK_HEADER, SANDBOX_ACTIONS } from "./protocol.ts";

interface Options {
  feed: Feed;
  hosts: Hosts;
  /** Empty outside the sandbox. */
  sandboxUrl: string;
  log: Log;
}

interface Reply {
  status: number;
  headers: OutgoingHttpHeaders;
  body: string | Buffer;
}

/** The build puts the page beside the folder of the program's chunks. */
const PAGE_FOLDER = new URL("../dashboard/", import.meta.url);

const FILES = new Map([
  ["/", { name: "index.html", type: "text/html" }],
  ["/main.js", { name: "main.js", type: "text/javascript" }],
  ["/main.css", { name: "main.css", type: "text/css" }],
  ["/icon.svg", { name: "icon.svg", type: "image/svg+xml" }],
]);

const MAX_ACTION_BYTES = 1024;
const JSON_TYPE = { "content-type": "application/json" };

const json = (status: number, value: unknown): Reply => ({
  status,
  headers: JSON_TYPE,
  body: JSON.stringify(value),
});
const refuse = (status: number, message: string): Reply => json(status, { message });

async function view({ headers }: IncomingMessage, feed: Feed): Promise<Reply> {
  const frame = feed.frame();
  const zipped = /\bgzip\b/.test(headers["accept-encoding"] ?? "");
  return {
    status: 200,
    body: zipped ? await frame.gzipped : frame.json,
    headers: { ...JSON_TYPE, [CLOCK_HEADER]: Date.now(), ...(zipped && { "content-encoding": "gzip" }) },
  };
}

async function read(request: IncomingMessage, url: URL, feed: Feed): Promise<Reply> {
  const file = FILES.get(url.pathname);
  if (file) {
    const body = await readFile(new URL(file.name, PAGE_FOLDER));
    return { status: 200, headers: { "content-type": `${file.type}; charset=utf-8` }, body };
  }
  if (url.pathname === "/api/view") return view(request, feed);
  if (url.pathname === "/api/pods") return json(200, feed.searchPods(url.searchParams.get("q") ?? ""));
  if (url.pathname !== "/api/machine") return refuse(404, "There is no such page.");
  if (!feed.knowsMachines) return refuse(503, "The controller is still reading the cluster.");
  const explanation = feed.explain(url.searchParams.get("name") ?? "");
  return explanation ? json(200, explanation) : refuse(404, "There is no such machine.");
}

/** The sandbox's address is its secret, so the page never learns it. */
async function relay(request: IncomingMessage, url: URL, sandboxUrl: string): Promise<Reply> {
  const action = SANDBOX_ACTIONS.find((name) => url.pathname === `/api/sandbox/${name}`);
  if (!sandboxUrl || !action || request.method !== "POST") return refuse(405, "The dashboard is read-only.");
  if (!isJson(request.headers)) return refuse(415, "Send application/json.");
  if (!(Number(request.headers["content-length"]) <= MAX_ACTION_BYTES)) {
    return refuse(413, `State a Content-Length of at most ${MAX_ACTION_BYTES}.`);
  }
  const call = { method: "POST", body: await text(request), signal: AbortSignal.timeout(30 * SECOND) };
  const answer = await fetch(`${sandboxUrl}/${action}`, call).catch(() => undefined);
  return answer ? json(answer.status, await answer.json()) : refuse(502, "The sandbox does not answer.");
}

async function answer(request: IncomingMessage, { feed, hosts, sandboxUrl }: Options): Promise<Reply> {
  if (!isOwnHost(request.headers.host, hosts)) {
    return refuse(
      403,
      "The dashboard does not answer to this host name. Add it to --dashboard-allowed-hosts.",
    );
  }
  const url = URL.parse(request.url ?? "", "http://dashboard");
  if (!url) return refuse(400, "That is not a path.");
  // A link from another site may open the page, and no more.
  if (url.pathname.startsWith("/api/") && !isOwnPage(request.headers)) {
    return refuse(403, "Only the dashboard's own page may ask this.");
  }
  const reads = request.method === "GET" || request.method === "HEAD";
  return reads ? read(request, url, feed) : relay(request, url, sandboxUrl);
}

export function dashboardListener(options: Options): RequestListener {
  return async (request, response) => {
    const { status, headers, body } = await answer(request, options).catch((error) => {
      options.log.warn({ error }, "The dashboard could not answer");
      return refuse(500, "The dashboard could not answer. The controller's log says why.");
    });
    response.writeHead(status, { ...SECURITY_HEADERS, ...headers }).end(body);
  };
}
