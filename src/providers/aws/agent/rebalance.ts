import {
  ALL_CLEAR,
  malformed,
  parseJson,
  type Source,
  type SourceNotice,
  UNCHANGED,
} from "../../metadata-source.ts";
import { eventIdOf, type Imds, POLL_MS } from "./imds.ts";

const PATH = "meta-data/events/recommendations/rebalance";

function parse(body: string, action: SourceNotice["action"]): SourceNotice {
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
export function rebalanceSource(imds: Pick<Imds, "get">, action: SourceNotice["action"]): Source {
  let first: SourceNotice | undefined;
  return {
    monitor: "REBALANCE_RECOMMENDATION_MONITOR",
    reason: "Rebalance",
    intervalMs: POLL_MS.other,
    async read() {
      const body = await imds.get(PATH);
      first = body === undefined ? undefined : (first ?? parse(body, action));
      return first ? { ...UNCHANGED, active: [first] } : ALL_CLEAR;
    },
  };
}
