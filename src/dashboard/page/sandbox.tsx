import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { SandboxAction } from "../protocol.ts";

export interface SandboxButton {
  label: string;
  action: SandboxAction;
  body?: object;
}

const ANSWER_SHOWN_MS = 6000;

async function send({ action, body = {} }: SandboxButton): Promise<string> {
  const response = await fetch(`api/sandbox/${action}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  return (await response.json()).message;
}

export function SandboxButtons({ buttons }: { buttons: SandboxButton[] }): VNode {
  const [answer, setAnswer] = useState("");
  useEffect(() => {
    if (!answer) return;
    const timer = setTimeout(() => setAnswer(""), ANSWER_SHOWN_MS);
    return () => clearTimeout(timer);
  }, [answer]);
  const press = (button: SandboxButton): Promise<void> =>
    send(button).then(setAnswer, () => setAnswer("The controller does not answer."));
  return (
    <div class="buttons">
      {buttons.map((button) => (
        <button key={button.label} type="button" class="button" onClick={() => press(button)}>
          {button.label}
        </button>
      ))}
      <output>{answer}</output>
    </div>
  );
}
