// What a process has used, as Linux reports it.
import { readdirSync, readFileSync } from "node:fs";
import type { Service } from "../src/sandbox/service.ts";

const read = ({ pid }: Service, file: string) => readFileSync(`/proc/${pid}/${file}`, "utf8");

/** `RssAnon` is the private memory now, and `VmHWM` the most that was ever resident. */
export const memoryMiB = (service: Service, field: "RssAnon" | "VmHWM"): number =>
  Number(new RegExp(`${field}:\\s*(\\d+)`).exec(read(service, "status"))?.[1]) / 1024;

export const cpuMs = (service: Service): number =>
  readdirSync(`/proc/${service.pid}/task`)
    .map((task) => Number.parseInt(read(service, `task/${task}/schedstat`), 10) / 1e6)
    .reduce((sum, ms) => sum + ms);
