import { ALL_CLEAR, malformed, NO_NEWS, parseJson, type Sighting, type Source } from "../../metadata-source.ts";
import { eventIdOf, type Imds, POLL_MS } from "./imds.ts";

const PATH = "meta-data/events/recommendations/rebalance";

function parse(body: string, action: Sighting["action"]): Sighting {
  const { noticeTime } = parseJson(PATH, body);
  if (typeof noticeTime !== "string" || Number.isNaN(Date.parse(noticeTime))) throw malformed(PATH, body);
  return {
    eventId: eventIdOf("rebalance-recommendation", `&{${noticeTime}}`),
    description: `Rebalance recommendation received. Instance will be cordoned at ${noticeTime}`,
    action,
    forced: false,
    details: { StartTime: new Date(noticeTime) },
  };
}

/** A warning that this Spot instance is likely to be interrupted. */
export function rebalanceSource(imds: Pick<Imds, "get">, action: Sighting["action"]): Source {
  let first: Sighting | undefined;
  return {
    monitor: "REBALANCE_RECOMMENDATION_MONITOR",
    reason: "Rebalance",
    intervalMs: POLL_MS.relaxed,
    async read() {
      const body = await imds.get(PATH);
      first = body === undefined ? undefined : (first ?? parse(body, action));
      return first ? { ...NO_NEWS, standing: [first] } : ALL_CLEAR;
    },
  };
}
