// What the page shows is in its address, so that every view has a link and Back works.

import { useLayoutEffect, useState } from "preact/hooks";

export interface Address {
  /** The filter. */
  q: string;
  /** The open machine's id, or its Node's name. */
  machine: string;
}

function read(): Address {
  const params = new URLSearchParams(location.search);
  return { q: params.get("q") ?? "", machine: params.get("machine") ?? "" };
}

export function linkTo(change: Partial<Address>): string {
  const params = new URLSearchParams(Object.entries({ ...read(), ...change }).filter(([, value]) => value));
  return params.size > 0 ? `?${params}` : location.pathname;
}

/** `replace` is for a change that Back should skip, such as each further letter of a filter. */
export function go(change: Partial<Address>, { replace = false } = {}): void {
  if (linkTo(change) === linkTo({})) return;
  history[replace ? "replaceState" : "pushState"](null, "", linkTo(change));
  dispatchEvent(new PopStateEvent("popstate"));
}

export function useAddress(): Address {
  const [address, setAddress] = useState(read);
  useLayoutEffect(() => {
    const follow = (): void => setAddress(read());
    addEventListener("popstate", follow);
    return () => removeEventListener("popstate", follow);
  }, []);
  return address;
}
