import { describe, expect, onTestFinished, test, vi } from "vitest";
import { nodeGroupCrd } from "../../src/api/crd.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { Informer } from "../../src/kube/informer.ts";
import { LeaderElection } from "../../src/kube/lease.ts";
import { LEASES, NODE_GROUPS } from "../../src/kube/resources.ts";
import { silentLog } from "../../src/runtime/log.ts";
import { whenAborted } from "../../src/runtime/signals.ts";
import { CONFIG_MAPS, nodeGroup, retry, useCluster, waitFor } from "../support/cluster.ts";
import { startRelay } from "../support/relay.ts";

const cluster = await useCluster();
const { kube, controlPlane } = cluster;

function testLife() {
  const life = new AbortController();
  onTestFinished(() => life.abort());
  return life;
}

async function clientBehindRelay(options) {
  const relay = await startRelay(controlPlane.port);
  onTestFinished(relay.close);
  const connection = { ...controlPlane.connection(), server: `https://127.0.0.1:${relay.port}` };
  return { relay, connection, client: new KubeClient(connection, options) };
}

const put = (set, name, value = "1") =>
  cluster.apply({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: `${set}-${name}`, labels: { set } },
    data: { value },
  });
const remove = (set, name) => kube.delete(CONFIG_MAPS, { namespace: "default", name: `${set}-${name}` });

async function follow(client, set, options = {}) {
  const log = { ...silentLog, info: vi.fn(), warn: vi.fn() };
  const informer = new Informer(client, CONFIG_MAPS, { log, labelSelector: `set=${set}`, ...options });
  const changes = [];
  informer.onChange((now, before) =>
    changes.push(`${(now ?? before).metadata.name.slice(set.length + 1)}=${now?.data.value ?? "gone"}`),
  );
  void informer.run(testLife().signal);
  await informer.ready;
  const sees = (...expected) => retry(() => expect(changes.toSorted()).toEqual(expected));
  return { informer, log, sees };
}

describe("an informer", () => {
  test("resumes a dropped watch where it was, without a new list", async () => {
    const { relay, client } = await clientBehindRelay();
    const lists = vi.spyOn(client, "pages");
    const { sees } = await follow(client, "dropped");
    await put("dropped", "a");
    await sees("a=1");
    relay.silence();
    await put("dropped", "a", "2");
    await remove("dropped", "a");
    relay.mend();
    relay.drop();
    await sees("a=1", "a=2", "a=gone");
    expect(lists).toHaveBeenCalledOnce();
  });

  test("notices a silent watch", async () => {
    const { relay, client } = await clientBehindRelay();
    const { log, sees } = await follow(client, "silent", { watchSeconds: 1 });
    relay.silence();
    await put("silent", "a");
    await waitFor(() => log.warn.mock.calls.length > 0);
    expect(log.warn.mock.calls[0][0].error.message).toContain("gave no answer");
    relay.mend();
    await sees("a=1");
  });

  test("lists again when a restart has expired its watch, and reports only what changed", async () => {
    const { relay, client } = await clientBehindRelay();
    const watches = vi.spyOn(client, "watch");
    await Promise.all(["kept", "changed", "removed"].map((name) => put("expired", name)));
    const cutOff = await follow(client, "expired");
    const direct = await follow(cluster.clientFor(controlPlane.tokens.admin), "direct");
    relay.silence();
    await Promise.all([put("expired", "changed", "2"), remove("expired", "removed"), put("expired", "new")]);

    await controlPlane.stopApiServer();
    await waitFor(() => direct.informer.state === "stale");
    await controlPlane.restartApiServer();
    relay.mend();
    relay.drop();
    await put("direct", "a");
    await direct.sees("a=1");
    expect(direct.informer.state).toBe("current");
    await cutOff.sees("changed=1", "changed=2", "kept=1", "new=1", "removed=1", "removed=gone");
    expect(watches.mock.settledResults.map(({ value }) => value?.status)).toContain(410);
  });

  test("waits for the right to list, and polls without the right to watch", async () => {
    await cluster.kubectl("create", "serviceaccount", "lister");
    const client = cluster.clientFor(await cluster.serviceAccountToken("default", "lister"));
    const { informer, log, sees } = await follow(client, "polled", { pollMs: 50 });
    expect(informer.state).toBe("forbidden");
    await cluster.kubectl("create", "clusterrole", "lister", "--verb=list", "--resource=configmaps");
    await cluster.kubectl(
      "create",
      "clusterrolebinding",
      "lister",
      "--clusterrole=lister",
      "--serviceaccount=default:lister",
    );
    await put("polled", "a");
    await sees("a=1");
    await remove("polled", "a");
    await sees("a=1", "a=gone");
    expect(log.info.mock.calls.filter(([line]) => line.startsWith("Polling"))).toHaveLength(1);
  });

  test("follows a CRD as it comes and goes", async () => {
    const informer = new Informer(kube, NODE_GROUPS, { log: silentLog });
    void informer.run(testLife().signal);
    await informer.ready;
    expect(informer.state).toBe("absent");
    await cluster.apply(nodeGroupCrd());
    await retry(() => cluster.apply(nodeGroup("a", { aws: { autoScalingGroup: "a" } })));
    await waitFor(() => informer.list().length === 1);
    await cluster.kubectl("delete", "crd", "nodegroups.nodetide.io");
    await waitFor(() => informer.state === "absent");
    expect(informer.list()).toEqual([]);
  });

  test("does not take a misrouted 404 for the end of its objects", async () => {
    const { relay, connection, client } = await clientBehindRelay();
    await put("misrouted", "a");
    const { informer, log } = await follow(client, "misrouted");
    connection.server += "/apis/wrong.example/v1/route";
    relay.drop();
    await waitFor(() => log.warn.mock.calls.some(([{ error }]) => error.status === 404));
    expect(informer.state).toBe("stale");
    expect(informer.list()).toHaveLength(1);
  });
});

describe("leader election", () => {
  function campaign(client, name, identity, leaseSeconds = 3) {
    const options = { name, namespace: "default", identity, log: silentLog, leaseSeconds };
    const election = new LeaderElection(client, options);
    const life = testLife();
    const terms = [];
    const ended = election.run(life.signal, (term) => {
      terms.push(term);
      return whenAborted(term);
    });
    const leads = () => waitFor(() => terms.at(-1)?.aborted === false && terms.at(-1));
    const resign = () => {
      life.abort();
      return ended;
    };
    return { election, terms, leads, resign };
  }

  test("one of many leads, and hands over at a clean exit without waiting for the lease", async () => {
    const candidates = ["a", "b", "c"].map((identity) => campaign(kube, "clean", identity, 3600));
    const leaders = () => candidates.filter(({ election }) => election.isLeader);
    await waitFor(() => leaders().length > 0);
    expect(leaders()).toHaveLength(1);
    await Promise.all(candidates.map(({ resign }) => resign()));
    await campaign(kube, "clean", "d", 3600).leads();
    expect((await kube.get(LEASES, { namespace: "default", name: "clean" })).spec).toMatchObject({
      holderIdentity: "d",
      leaseTransitions: 1,
    });
  });

  test("a leader lets go though its last renewal lands as it steps down", async () => {
    const lease = { namespace: "default", name: "overtaken" };
    const client = cluster.clientFor(controlPlane.tokens.admin);
    const { leads, resign } = campaign(client, lease.name, "leaver", 3600);
    await leads();
    vi.spyOn(client, "replace").mockImplementationOnce(async (...write) => {
      await kube.patch(LEASES, lease, { spec: { renewTime: "2999-01-01T00:00:00.000000Z" } });
      return kube.replace(...write);
    });
    await resign();
    expect((await kube.get(LEASES, lease)).spec.holderIdentity).toBe("");
  });

  test("a leader that is cut off stops before another starts, and can lead again", async () => {
    const { relay, client } = await clientBehindRelay();
    const first = campaign(client, "cut", "first");
    await first.leads();
    relay.silence();
    const options = {
      name: "cut",
      namespace: "default",
      identity: "second",
      log: silentLog,
      leaseSeconds: 3,
    };
    const life = testLife();
    await new LeaderElection(kube, options).run(life.signal, async () => {
      expect(first.terms.at(-1).aborted).toBe(true);
      expect(first.election.isLeader).toBe(false);
      life.abort();
    });
    relay.mend();
    await first.leads();
  });

  test("a paused leader sends no write when it wakes, not even one that it had begun", async () => {
    const { relay, client: electing } = await clientBehindRelay();
    const { election, leads } = campaign(electing, "paused", "sleeper");
    const guard = () => {
      if (!election.isLeader) throw new Error("Not the leader");
    };
    const client = new KubeClient(controlPlane.connection(), { guard });
    const term = await leads();
    const write = client.create(CONFIG_MAPS, { metadata: { namespace: "default", name: "late" } });
    await new Promise(setImmediate);
    // Or it would rightly win a new term as it wakes.
    relay.silence();
    // Stops this whole process, timers and sockets included, as SIGSTOP does.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2100);
    expect(election.isLeader).toBe(false);
    await expect(write).rejects.toThrow("Not the leader");
    await whenAborted(term);
    expect(await kube.get(CONFIG_MAPS, { namespace: "default", name: "late" })).toBeUndefined();
  });
});

test("after one call times out, the other idle connections are not trusted", async () => {
  const { relay, client } = await clientBehindRelay();
  await Promise.all([1, 2, 3].map(() => client.list(LEASES)));
  relay.silence();
  relay.mend();
  await expect(client.list(LEASES, { timeoutMs: 200 })).rejects.toThrow("gave no answer");
  await client.list(LEASES);
});
