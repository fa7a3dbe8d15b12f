import { choice, text, toggle } from "../runtime/settings.ts";

export const clusterSettings = {
  kubeconfig: text("Kubeconfig file; otherwise KUBECONFIG, or the pod's service account", "FILE"),
  context: text("Kubeconfig context to use", "NAME"),
};

export const logSettings = {
  logLevel: choice("Least severe level to log", ["debug", "info", "warn", "error"], "info"),
  jsonLogging: toggle("Log JSON lines, all on standard error"),
};

export const outputSetting = {
  ...choice("text for people, json for programs", ["text", "json"], "text"),
  short: "o",
};
