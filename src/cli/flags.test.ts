import { expect, test } from "vitest";
import { commandForHandler } from "../providers/aws/handler-mode.ts";
import { clientOptionsOf } from "../termination/setup.ts";

const QUEUE_MODE = "ENABLE_SQS_TERMINATION_DRAINING";

test.for([
  [[], {}, undefined],
  [["agnet"], { NODE_NAME: "n" }, undefined],
  [[], { NODE_NAME: "n" }, "agent"],
  [["-node-name", "n"], {}, "agent"],
  [[], { NODE_NAME: "n", [QUEUE_MODE]: "T" }, "controller"],
  [[], { NODE_NAME: "n", QUEUE_URL: "u" }, "controller"],
  [[], { [QUEUE_MODE]: "false", QUEUE_URL: "u" }, "agent"],
  [["--enable-sqs-termination-draining"], { [QUEUE_MODE]: "false" }, "controller"],
  [["-enable-sqs-termination-draining=0"], { [QUEUE_MODE]: "true" }, "agent"],
])("with no command, %j and %j run %s", ([argv, env, command]) => {
  expect(commandForHandler(argv, env)).toBe(command);
});

test("Kubernetes calls are limited only on request", () => {
  expect(clientOptionsOf({}).limit).toBeUndefined();
  const { limit } = clientOptionsOf({ kubeApiQps: 0.001, kubeApiBurst: 2 });
  expect([1, 2, 3].map(() => limit.reserveMs() > 0)).toEqual([false, false, true]);
});
