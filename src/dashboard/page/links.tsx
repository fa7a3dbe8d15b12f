import type { ComponentChildren, VNode } from "preact";
import { type Address, go, linkTo } from "./address.ts";
import { Name, shortName } from "./names.tsx";

export function Link({ to, children }: { to: Partial<Address>; children: ComponentChildren }): VNode {
  const follow = (event: MouseEvent): void => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(to);
  };
  return (
    <a class="link" href={linkTo(to)} data-id={to.machine || to.q} onClick={follow}>
      {children}
    </a>
  );
}

export function MachineLink({ id, node = id }: { id: string; node?: string }): VNode {
  return (
    <Link to={{ machine: id }}>
      <code>
        <Name of={shortName(node)} />
      </code>
    </Link>
  );
}

export function GroupLink({ name }: { name: string }): VNode {
  return (
    <Link to={{ q: name, machine: "" }}>
      <Name of={name} />
    </Link>
  );
}

/** What a problem or a timeline entry is about, such as `group` and its name. */
export function Subject({ kind, name }: { kind: string; name: string }): VNode {
  if (kind !== "group" && kind !== "node") return <b class="subject">{`${kind} ${name}`}</b>;
  return (
    <b class="subject">
      <span class="kind">{kind}</span>{" "}
      {kind === "group" ? <GroupLink name={name} /> : <MachineLink id={name} />}
    </b>
  );
}
