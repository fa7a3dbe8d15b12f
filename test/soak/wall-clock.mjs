// Imported ahead of a program, as `skewed-clock.mjs?ms=N`, it sets that program's wall clock off by N.
const skewMs = Number(new URL(import.meta.url).searchParams.get("ms"));
const now = () => realNow() + skewMs;
const realNow = Date.now;

globalThis.Date = new Proxy(Date, {
  construct: (RealDate, args, target) =>
    Reflect.construct(RealDate, args.length > 0 ? args : [now()], target),
  get: (RealDate, field) => (field === "now" ? now : Reflect.get(RealDate, field)),
});
