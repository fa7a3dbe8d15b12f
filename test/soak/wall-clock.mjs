/** Makes `Date` follow `now` in this whole process. Returns what undoes that. */
export function setWallClock(now) {
  const RealDate = Date;
  globalThis.Date = new Proxy(RealDate, {
    construct: (_, args, target) => Reflect.construct(RealDate, args.length > 0 ? args : [now()], target),
    get: (_, field) => (field === "now" ? now : Reflect.get(RealDate, field)),
  });
  return () => {
    globalThis.Date = RealDate;
  };
}

// Imported ahead of a program, as `wall-clock.mjs?skew=MS`, it sets that program's clock off by so much.
const skewMs = Number(new URL(import.meta.url).searchParams.get("skew"));
const realNow = Date.now;
if (skewMs) setWallClock(() => realNow() + skewMs);
