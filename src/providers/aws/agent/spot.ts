import { malformed, parseJson, type Source, type SourceNotice, UNCHANGED } from "../../metadata-source.ts";
import { eventIdOf, type Imds, POLL_MS } from "./imds.ts";

const PATH = "meta-data/spot/instance-action";

function parse(body: string): SourceNotice {
  const { action, time } = parseJson(PATH, body);
  const deadline = typeof time === "string" ? Date.parse(time) : Number.NaN;
  if (typeof action !== "string" || Number.isNaN(deadline)) throw malformed(PATH, body);
  return {
    eventId: eventIdOf("spot-itn", `&{${action} ${time}}`),
    description: `Spot ITN received. Instance will be interrupted at ${time}`,
    action: "drain",
    forced: true,
    deadline,
  };
}

/** The two-minute Spot notice. It is acted on no sooner than `leadMs` before its time. */
export function spotSource(imds: Pick<Imds, "get" | "clock">, leadMs = Infinity): Source {
  let first: SourceNotice | undefined;
  return {
    monitor: "SPOT_ITN_MONITOR",
    reason: "SpotInterruption",
    intervalMs: POLL_MS.spot,
    async read() {
      const body = await imds.get(PATH);
      if (body === undefined) {
        first = undefined;
        // A notice is never taken back. It is over when the machine has been stopped and runs again.
        return { active: [], isOver: ({ deadline = 0 }) => imds.clock.now() > deadline };
      }
      // A machine is interrupted once, even if the time in the answer moves.
      first ??= parse(body);
      return { ...UNCHANGED, active: (first.deadline ?? 0) - imds.clock.now() <= leadMs ? [first] : [] };
    },
  };
}
