import { type Setting, text } from "../../runtime/settings.ts";

export const gcpEndpoint: Setting<string> = {
  ...text(
    "Compute Engine's address, without /compute/v1, which is also asked for prices; otherwise Google's own",
    "URL",
  ),
  parse(value) {
    if (value && !(/^https?:\/\//.test(value) && URL.canParse(value)))
      throw new Error("use an http or https URL");
    if (/\/compute\/v1\/?$/.test(value)) throw new Error("leave out /compute/v1");
    return value;
  },
};
