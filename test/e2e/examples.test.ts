// Every file in examples/ is put to its use. A file that no rule here takes fails the first test.

import { cpSync, readdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { inspectUserData } from "../../src/providers/aws/bootgate/detect.ts";
import {
  CHART,
  example,
  gcpPermissions,
  helm,
  iamPolicy,
  manifestsIn,
  templateChart,
} from "../support/chart.ts";
import { retry, useCluster } from "../support/cluster.ts";
import { startMoto } from "../support/moto.ts";
import { outsideTool } from "../support/tools.ts";

const cluster = await useCluster({ crd: true });
const FILES = readdirSync("examples", { recursive: true }).filter((path) =>
  statSync(join("examples", path)).isFile(),
);

const USES = {
  values: /^values\/.*\.yaml$/,
  policies: /^iam\/.*\.json$/,
  roles: /^(gcp\/role|iam\/gcp-.*)\.yaml$/,
  terraform: /^terraform\/(aws|gcp)\/[^/]*\.tf$/,
  scripts: /\.sh$/,
  autoscalerValues: /autoscaler-values\.yaml$/,
  manifests: /\.yaml$/,
};
const useOf = (path) => Object.keys(USES).find((use) => USES[use].test(path));

function filesFor(use) {
  const found = FILES.filter((path) => useOf(path) === use);
  expect(found).not.toEqual([]);
  return found;
}

const apply = (input) =>
  cluster.output(cluster.binaries.kubectl, ["apply", "--validate=strict", "-f", "-"], { input });

/** cert-manager is not here, so its objects are checked for their form only. */
const anyFieldsCrd = (kind) => ({
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: `${kind.toLowerCase()}s.cert-manager.io` },
  spec: {
    group: "cert-manager.io",
    scope: "Namespaced",
    names: { kind, plural: `${kind.toLowerCase()}s` },
    versions: [
      {
        name: "v1",
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
      },
    ],
  },
});

test("every file has a use", () => expect(FILES.filter((path) => !useOf(path))).toEqual([]));

test("the API server takes every manifest", async () => {
  await cluster.apply(anyFieldsCrd("Issuer"), anyFieldsCrd("Certificate"));
  await retry(() => cluster.kubectl("get", "issuers,certificates"));
  for (const path of filesFor("manifests")) {
    expect((await apply(example(path))).trim().split("\n"), path).toHaveLength(
      manifestsIn(example(path)).length,
    );
  }
});

test("the chart installs with each file of values", async () => {
  for (const path of filesFor("values")) {
    const args = [
      "upgrade",
      "--install",
      "nodetide",
      CHART,
      "--reset-values",
      "--values",
      join("examples", path),
    ];
    expect(await helm(cluster, args)).toContain("STATUS: deployed");
  }
});

test("cluster-autoscaler's values name the Service that the chart makes", async () => {
  const [config] = parse(example(filesFor("autoscalerValues")[0])).extraObjects;
  await apply(JSON.stringify(config));
  const manifests = manifestsIn(
    await templateChart({ controller: { externalgrpc: { enabled: true, tlsSecret: "tls" } } }),
  );
  const addresses = manifests
    .filter(({ kind }) => kind === "Service")
    .map(({ metadata, spec }) => `${metadata.name}.${metadata.namespace}.svc:${spec.ports[0].port}`);
  expect(addresses).toContain(parse(config.data["cloud-config.yaml"]).address);
});

test("the scripts pass shellcheck", async (context) => {
  await cluster.output(
    await outsideTool("shellcheck", context),
    filesFor("scripts").map((path) => join("examples", path)),
  );
});

// The tests of privileges, doctor and release run under these.
test("each IAM policy scopes its writes, and each GCP role lists Compute permissions", () => {
  for (const path of filesFor("policies")) {
    for (const { Action, Resource } of iamPolicy(
      path.slice("iam/".length, -".json".length),
      "arn:aws:sqs:::q",
    ).Statement) {
      expect(
        Action.filter(
          (action) => action.includes("*") || (Resource === "*" && !/:(Describe|Get)/.test(action)),
        ),
        path,
      ).toEqual([]);
    }
  }
  for (const path of filesFor("roles"))
    expect(gcpPermissions(path).join()).toMatch(/^(compute\.\w+\.\w+,?)+$/);
});

/** OpenTofu in a copy of one module, with the providers that were installed beside it. */
async function tofuIn(module, context, env = {}) {
  const tofu = await outsideTool("tofu", context);
  const plugins = join(dirname(tofu), "../plugins");
  const overrides = readdirSync(plugins, { recursive: true }).flatMap((path) => {
    const [, provider] = /terraform-provider-(\w+)_v/.exec(path) ?? [];
    return provider ? `"hashicorp/${provider}" = ${JSON.stringify(dirname(join(plugins, path)))}` : [];
  });
  const settings = `provider_installation {\n dev_overrides {\n${overrides.join("\n")}\n}\n}`;
  const root = dirname(cluster.workspace.write(`${module}/tofurc`, settings));
  cpSync("examples", root, { recursive: true });
  const run = (...args) =>
    cluster.output(tofu, [`-chdir=${join(root, "terraform", module)}`, ...args], {
      env: { TF_CLI_CONFIG_FILE: join(root, "tofurc"), TF_CLI_ARGS: "-no-color", ...env },
    });
  await run("fmt", "-check");
  return run;
}

test("the Terraform for GCP is valid", async (context) => {
  expect(await (await tofuIn("gcp", context))("validate")).toContain("The configuration is valid");
});

test("the Terraform for AWS applies, and leaves alone what nodetide changes", async (context) => {
  const moto = await startMoto(context);
  onTestFinished(() => moto.close());
  const { autoScaling, ec2 } = moto;
  const [{ SubnetId }] = (await ec2.describeSubnets({})).Subnets;
  const [{ GroupId }] = (await ec2.describeSecurityGroups({})).SecurityGroups;
  const [{ ImageId }] = (await ec2.describeImages({})).Images;
  const form = {
    Action: "CreateRole",
    Version: "2010-05-08",
    RoleName: "node",
    AssumeRolePolicyDocument: "{}",
  };
  const authorization = "AWS4-HMAC-SHA256 Credential=moto/20260101/us-east-1/iam/aws4_request";
  await fetch(moto.env.AWS_ENDPOINT_URL, {
    method: "POST",
    headers: { authorization },
    body: new URLSearchParams(form),
  });
  const gated = cluster.workspace.write(
    "gated.txt",
    (await cluster.nodetide(["userdata", "--os", "al2023"])).stdout,
  );
  const workers = {
    image_id: ImageId,
    user_data_file: gated,
    role_name: "node",
    subnet_ids: [SubnetId],
    security_group_ids: [GroupId],
  };
  const tofu = await tofuIn("aws", context, {
    ...moto.env,
    TF_VAR_cluster_name: "prod",
    TF_VAR_oidc_provider_arn: "arn:aws:iam::123456789012:oidc-provider/oidc.example/id/1",
    TF_VAR_sizes: '["large"]',
    TF_VAR_workers: JSON.stringify(workers),
  });
  await tofu("apply", "-auto-approve");

  const [{ LaunchTemplateData }] = (
    await ec2.describeLaunchTemplateVersions({ LaunchTemplateName: "prod-workers" })
  ).LaunchTemplateVersions;
  expect(inspectUserData(Buffer.from(LaunchTemplateData.UserData, "base64").toString()).gate).toBe(
    "nodetide",
  );
  const rendered = await templateChart(parse(await tofu("output", "-raw", "helm_values")));
  expect(rendered).toMatch(/role-arn: arn:aws:iam::\d+:role\/prod-nodetide/);
  expect(rendered).toContain("/prod-interruptions");

  const applied = await apply(await tofu("output", "-raw", "node_groups"));
  expect(applied.match(/[cmr]-large-(spot|on-demand) created/g)).toHaveLength(6);

  const group = { AutoScalingGroupName: "workers" };
  const tag = (Key) =>
    autoScaling.createOrUpdateTags({
      Tags: [
        {
          ResourceId: "workers",
          ResourceType: "auto-scaling-group",
          Key,
          Value: "a",
          PropagateAtLaunch: true,
        },
      ],
    });
  await autoScaling.updateAutoScalingGroup({
    ...group,
    DesiredCapacity: 2,
    NewInstancesProtectedFromScaleIn: true,
  });
  await autoScaling.putWarmPool({ ...group, MinSize: 1 });
  await Promise.all([tag("cost/team"), tag("stray")]);
  const plan = await tofu("plan", "-target=aws_autoscaling_group.workers");
  expect(plan).toContain('"stray" -> null');
  expect(plan).not.toMatch(/cost\/team|[~-] (desired_capacity|warm_pool|protect_from_scale_in)/);
});
