import { expect, test } from "vitest";
import { Background } from "./background.ts";

/** What happens in turn, when a scale-up begins during the steps that `grows`. */
async function historyOf(count, grows) {
  const history = [];
  const background = new Background(new AbortController().signal, async () => void history.push("pause"));
  function* steps() {
    for (let step = 0; step < count; step++) {
      history.push(step);
      if (grows(step)) background.giveWay();
      yield;
    }
    return "done";
  }
  const { result } = await background.run(steps());
  return [...history, result];
}

test("stops for a scale-up, and then goes on", async () => {
  expect(await historyOf(3, (step) => step === 1)).toEqual([0, 1, "pause", 2, "done"]);
});

test("ends though something is always growing", async () => {
  const history = await historyOf(50, () => true);
  expect(history.filter((one) => one === "pause")).toHaveLength(10);
  expect(history.at(-1)).toBe("done");
});
