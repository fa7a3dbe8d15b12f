import { messageOf, UsageError } from "../runtime/errors.ts";
import { readLimited } from "../runtime/files.ts";
import type { Log } from "../runtime/log.ts";
import { decodeText } from "../runtime/text.ts";
import { type Notification, templateData } from "./notification.ts";
import { MAX_SOURCE_BYTES } from "./template/limits.ts";
import { compileTemplate, type Template } from "./template/template.ts";

const DEFAULT_TEMPLATE =
  '{"text":"[NTH][Instance Interruption] EventID: {{ .EventID }} - Kind: {{ .Kind }} - Instance: {{ .InstanceID }} - Node: {{ .NodeName }} - Description: {{ .Description }} - Start Time: {{ .StartTime }}"}';

export interface MessageOptions {
  template: string;
  templateFile: string;
}

function compile(source: string): Template {
  const template = compileTemplate(source, templateData({}));
  template(templateData({}));
  return template;
}

function readTemplate(path: string): string {
  const source = decodeText(readLimited(path, { maxBytes: MAX_SOURCE_BYTES }));
  if (!source.trim()) throw new Error("it is empty");
  return source;
}

function load({ template, templateFile }: MessageOptions): Template {
  try {
    return compile(templateFile ? readTemplate(templateFile) : template || DEFAULT_TEMPLATE);
  } catch (error) {
    const flag = templateFile ? `--webhook-template-file ${templateFile}` : "--webhook-template";
    throw new UsageError(`Invalid ${flag}: ${messageOf(error)}`);
  }
}

/** Throws if the template is wrong now. Later, a wrong template costs the wording and never the message. */
export function createComposer(options: MessageOptions, log: Log): (notification: Notification) => string {
  let template = load(options);
  return (notification) => {
    try {
      // A mounted ConfigMap changes under a running pod.
      if (options.templateFile) template = load(options);
    } catch (error) {
      log.warn({ error: messageOf(error) }, "Using the last webhook template that was valid");
    }
    try {
      return template(templateData(notification));
    } catch (error) {
      log.warn({ error: messageOf(error) }, "The webhook template failed; sending the default message");
      return compile(DEFAULT_TEMPLATE)(templateData(notification));
    }
  };
}
