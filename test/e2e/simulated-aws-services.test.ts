import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { AutoScaling } from "@aws-sdk/client-auto-scaling";
import { paginateDescribeInstances } from "@aws-sdk/client-ec2";
import { describe, expect, test, vi } from "vitest";
import { awsClientConfig } from "../../src/sandbox/auto-scaling-groups.ts";
import { soon, startBareAws, useFakeClock } from "../support/simulated-aws.ts";
import { outsideTool } from "../support/tools.ts";

const group = { AutoScalingGroupName: "workers" };
const MISSING = "i-0123456789abcdef0";
const instancesIn = ({ Reservations }) => Reservations.flatMap(({ Instances }) => Instances);

describe("EC2", () => {
  test("describes instances, and is strict about ids and lenient about filters", async () => {
    const { workers, ec2 } = await startBareAws();
    const [{ id, zone, nodeName }] = await workers({ spot: true, userData: "hello" });
    const byId = (Values) => ({ Filters: [{ Name: "instance-id", Values }] });
    expect(instancesIn(await ec2.describeInstances(byId([id, MISSING])))).toMatchObject([
      {
        InstanceId: id,
        State: { Name: "running", Code: 16 },
        InstanceLifecycle: "spot",
        PrivateDnsName: nodeName,
        Placement: { AvailabilityZone: zone },
        LaunchTime: expect.any(Date),
        Tags: expect.arrayContaining([{ Key: "aws:autoscaling:groupName", Value: "workers" }]),
      },
    ]);
    expect(
      (await ec2.describeInstanceAttribute({ InstanceId: id, Attribute: "userData" })).UserData.Value,
    ).toBe(btoa("hello"));
    const refusals = {
      "InvalidInstanceID.NotFound": { InstanceIds: [id, MISSING] },
      "InvalidInstanceID.Malformed": { InstanceIds: ["i-1"] },
      InvalidParameterCombination: { InstanceIds: [id], MaxResults: 5 },
      FilterLimitExceeded: byId(Array(201).fill(id)),
      NotSimulated: { Filters: [{ Name: "kernel-id", Values: ["x"] }] },
    };
    for (const [name, request] of Object.entries(refusals))
      await expect(ec2.describeInstances(request)).rejects.toMatchObject({ name });
  });

  test("lists thousands of bare instances in pages, and boots none", async () => {
    const { aws, workers, ec2, boots, describeGroup } = await startBareAws();
    await workers({ size: 0 });
    aws.addBareInstances(1200);
    aws.addBareInstances(300, { group: "workers" });
    const pages = [];
    for await (const page of paginateDescribeInstances({ client: ec2 }, {})) pages.push(instancesIn(page));
    expect(pages.map(({ length }) => length)).toEqual([1000, 500]);
    expect(new Set(pages.flat().map(({ PrivateDnsName }) => PrivateDnsName)).size).toBe(1500);
    expect([(await describeGroup("workers")).DesiredCapacity, boots]).toEqual([300, []]);
  });

  test("runs, tags, stops, starts, reboots and terminates", async () => {
    const { aws, ec2, boots, powerOffs } = await startBareAws();
    const request = {
      ImageId: "ami-1",
      InstanceType: "t3.small",
      MinCount: 1,
      MaxCount: 1,
      ClientToken: "once",
    };
    const InstanceIds = (await ec2.runInstances(request)).Instances.map(({ InstanceId }) => InstanceId);
    await ec2.runInstances(request);
    expect(aws.instances()).toHaveLength(1);
    await ec2.createTags({
      Resources: InstanceIds,
      Tags: [
        { Key: "a", Value: "1" },
        { Key: "b", Value: "2" },
      ],
    });
    await ec2.deleteTags({ Resources: InstanceIds, Tags: [{ Key: "a" }, { Key: "b", Value: "wrong" }] });
    expect(
      (await ec2.describeTags({ Filters: [{ Name: "resource-id", Values: InstanceIds }] })).Tags,
    ).toMatchObject([{ Key: "b", Value: "2" }]);
    await soon(() => boots.length === 1);
    expect((await ec2.stopInstances({ InstanceIds })).StoppingInstances[0].CurrentState.Name).toBe(
      "stopping",
    );
    await soon(() => powerOffs.length === 1);
    await ec2.startInstances({ InstanceIds });
    await soon(() => boots.length === 2);
    await ec2.rebootInstances({ InstanceIds });
    await soon(() => boots.length === 3);
    await ec2.terminateInstances({ InstanceIds });
    await soon(() =>
      expect(powerOffs.map(({ state, caller }) => `${state} by ${caller}`)).toEqual([
        "stopped by user",
        "terminated by user",
      ]),
    );
  });

  test("answers what cluster-autoscaler asks", async () => {
    const { workers, ec2, autoScaling } = await startBareAws();
    await workers({ size: 0 });
    const LaunchTemplateData = {
      InstanceType: "g4dn.xlarge",
      SecurityGroupIds: ["sg-1"],
      BlockDeviceMappings: [{ DeviceName: "/dev/xvda", Ebs: { VolumeSize: 80 } }],
      TagSpecifications: [{ ResourceType: "instance", Tags: [{ Key: "a", Value: "b" }] }],
    };
    const template = { LaunchTemplateName: "workers" };
    await ec2.createLaunchTemplateVersion({ ...template, SourceVersion: "1", LaunchTemplateData });
    await ec2.modifyLaunchTemplate({ ...template, DefaultVersion: "2" });
    expect(
      (await ec2.describeLaunchTemplateVersions({ ...template, Versions: ["$Default"] }))
        .LaunchTemplateVersions,
    ).toMatchObject([
      { VersionNumber: 2, LaunchTemplateData: { ...LaunchTemplateData, ImageId: "ami-12c6146b" } },
    ]);
    expect((await ec2.describeInstanceTypes({ InstanceTypes: ["g4dn.xlarge"] })).InstanceTypes).toMatchObject(
      [
        {
          VCpuInfo: { DefaultVCpus: 4 },
          MemoryInfo: { SizeInMiB: 16_384 },
          GpuInfo: { Gpus: [{ Count: 1 }] },
          ProcessorInfo: { SupportedArchitectures: ["x86_64"] },
        },
      ],
    );
    const matching = await ec2.getInstanceTypesFromInstanceRequirements({
      ArchitectureTypes: ["arm64"],
      VirtualizationTypes: ["hvm"],
      InstanceRequirements: { VCpuCount: { Min: 2, Max: 2 }, MemoryMiB: { Min: 16_384 } },
    });
    expect(matching.InstanceTypes).toEqual([{ InstanceType: "r6g.large" }, { InstanceType: "r7g.large" }]);
    expect((await ec2.describeImages({ ImageIds: ["ami-1"] })).Images).toMatchObject([
      { ImageId: "ami-1", State: "available" },
    ]);
    expect((await autoScaling.describeLaunchConfigurations({})).LaunchConfigurations).toEqual([]);
  });
});

describe("the metadata service", () => {
  async function start() {
    const bare = await startBareAws();
    const [{ id }] = await bare.workers({ hookSeconds: 300 });
    const server = bare.aws.metadataOf(id);
    const askToken = (ttl) =>
      fetch(`${server.url}/latest/api/token`, {
        method: "PUT",
        headers: { "x-aws-ec2-metadata-token-ttl-seconds": ttl },
      });
    const headers = { "x-aws-ec2-metadata-token": await (await askToken("600")).text() };
    const read = async (path, signal?) => {
      const reply = await fetch(`${server.url}/latest/${path}`, { headers, signal });
      return reply.ok ? reply.text() : reply.status;
    };
    return { ...bare, id, server, askToken, read };
  }

  test("needs a live token, and misbehaves on request", async () => {
    const { id, server, askToken, read } = await start();
    expect(JSON.parse(await read("dynamic/instance-identity/document"))).toMatchObject({
      instanceId: id,
      region: "us-east-1",
    });
    expect((await fetch(`${server.url}/latest/meta-data/instance-id`)).status).toBe(401);
    expect((await askToken("21601")).status).toBe(400);
    expect((await askToken("5")).headers.get("x-aws-ec2-metadata-token-ttl-seconds")).toBe("5");
    server.fault = { kind: "malformed", path: "spot", body: "junk" };
    expect([
      await read("meta-data/spot/instance-action"),
      await read("meta-data/instance-life-cycle"),
    ]).toEqual(["junk", "on-demand"]);
    server.fault = { kind: "hang" };
    await expect(read("meta-data/hostname", AbortSignal.timeout(100))).rejects.toMatchObject({
      name: "TimeoutError",
    });
    server.fault = undefined;
    server.revokeTokens();
    expect(await read("meta-data/instance-id")).toBe(401);
    expect(server.requestCount("meta-data/instance-id")).toBe(2);
  });

  test("tells of a scale-in, a rebalance and a Spot notice", async () => {
    const { aws, id, read, autoScaling } = await start();
    const paths = [
      "autoscaling/target-lifecycle-state",
      "events/recommendations/rebalance",
      "spot/instance-action",
    ];
    const readAll = () => Promise.all(paths.map((path) => read(`meta-data/${path}`)));
    expect(await readAll()).toEqual(["InService", 404, 404]);
    await autoScaling.terminateInstanceInAutoScalingGroup({
      InstanceId: id,
      ShouldDecrementDesiredCapacity: true,
    });
    aws.interrupt(id, "rebalance");
    aws.interrupt(id, "spot");
    const [target, rebalance, spot] = await readAll();
    expect(target).toBe("Terminated");
    expect(rebalance).toMatch(/^{"noticeTime":"[\d-]+T[\d:]+Z"}$/);
    expect(spot).toMatch(/^{"action":"terminate","time":"[\d-]+T[\d:]+Z"}$/);
  });

  test("a Spot notice lasts two minutes, and no hook can hold it off", async () => {
    const { aws, id, powerOffs } = await start();
    useFakeClock();
    aws.interrupt(id, "spot");
    await aws.call("autoscaling", "SetDesiredCapacity", { ...group, DesiredCapacity: 0 });
    await vi.advanceTimersByTimeAsync(119_000);
    expect(powerOffs).toEqual([]);
    await vi.advanceTimersByTimeAsync(2000);
    expect(powerOffs).toEqual([{ id, state: "terminated", cause: "cloud" }]);
  });

  test("lists maintenance, which is cancelled or ends in a reboot", async () => {
    const { aws, id, read, boots } = await start();
    const events = async () => JSON.parse(await read("meta-data/events/maintenance/scheduled"));
    expect(await events()).toEqual([]);
    for (const state of ["canceled", "completed"] as const) {
      aws.interrupt(id, "maintenance");
      expect((await events()).at(-1)).toMatchObject({
        State: "active",
        NotBefore: expect.stringMatching(/^[1-9]\d? \w{3} \d{4} [\d:]{8} GMT$/),
      });
      aws.endMaintenance(id, state);
      expect((await events()).at(-1).State).toBe(state);
    }
    await soon(() => expect(boots).toEqual([id, id]));
  });
});

describe("EKS", () => {
  const named = { clusterName: "prod", nodegroupName: "web" };
  const request = {
    ...named,
    subnets: ["subnet-a", "subnet-b"],
    nodeRole: "role",
    scalingConfig: { minSize: 0, maxSize: 2, desiredSize: 1 },
  };

  test("makes a tagged group, keeps its pool, upgrades it and deletes it", async () => {
    const { aws, eks, describeGroup, membersIn, booted } = await startBareAws();
    const finished = ({ update }) =>
      soon(
        async () =>
          (await eks.describeUpdate({ name: "prod", nodegroupName: "web", updateId: update.id })).update
            .status === "Successful",
      );
    await eks.createNodegroup({
      ...request,
      labels: { team: "a" },
      taints: [{ key: "k", effect: "NO_SCHEDULE" }],
    });
    const name = await soon(
      async () =>
        (await eks.describeNodegroup(named)).nodegroup.resources?.autoScalingGroups[0].name ?? false,
    );
    expect((await describeGroup(name)).Tags.map(({ Key }) => Key)).toEqual([
      "eks:cluster-name",
      "eks:nodegroup-name",
      "k8s.io/cluster-autoscaler/enabled",
      "k8s.io/cluster-autoscaler/prod",
      "kubernetes.io/cluster/prod",
    ]);
    const [{ id }] = await membersIn("InService", 1, name);
    await soon(() =>
      expect(booted.get(id)).toMatchObject({
        labels: { team: "a", "eks.amazonaws.com/nodegroup": "web" },
        taints: [{ key: "k", effect: "NoSchedule" }],
      }),
    );
    expect((await eks.listNodegroups({ clusterName: "prod", maxResults: 5 })).nodegroups).toEqual(["web"]);

    await finished(
      await eks.updateNodegroupConfig({ ...named, warmPoolConfig: { enabled: true, poolState: "RUNNING" } }),
    );
    const [warm] = await membersIn("Warmed:Running", 1, name);
    await finished(await eks.updateNodegroupVersion(named));
    expect(aws.instances(name).filter((one) => one.id === id || one.id === warm.id)).toEqual([]);
    await finished(await eks.updateNodegroupConfig({ ...named, warmPoolConfig: { enabled: false } }));
    expect((await describeGroup(name)).WarmPoolConfiguration).toBeUndefined();

    await eks.deleteNodegroup(named);
    await soon(() =>
      expect(eks.describeNodegroup(named)).rejects.toMatchObject({ name: "ResourceNotFoundException" }),
    );
    expect(await describeGroup(name)).toBeUndefined();
  });

  test("refuses pools that EKS does not support, and an update to a group that is not active", async () => {
    const { eks } = await startBareAws({ nodeGroupSeconds: 600 });
    for (const unfit of [{ capacityType: "SPOT" }, { amiType: "BOTTLEROCKET_x86_64" }]) {
      const creation = eks.createNodegroup({
        ...request,
        ...unfit,
        warmPoolConfig: { enabled: true, reuseOnScaleIn: true },
      });
      await expect(creation).rejects.toMatchObject({ name: "InvalidParameterException" });
    }
    expect((await eks.createNodegroup(request)).nodegroup).toMatchObject({
      status: "CREATING",
      createdAt: expect.any(Date),
    });
    await expect(eks.updateNodegroupConfig(named)).rejects.toMatchObject({ name: "ResourceInUseException" });
  });
});

describe("queues", () => {
  async function start() {
    const bare = await startBareAws();
    const { QueueUrl } = await bare.sqs.createQueue({ QueueName: "events" });
    const { QueueArn } = (await bare.sqs.getQueueAttributes({ QueueUrl, AttributeNames: ["QueueArn"] }))
      .Attributes;
    const receive = async (extra = {}) =>
      (await bare.sqs.receiveMessage({ QueueUrl, WaitTimeSeconds: 20, ...extra })).Messages ?? [];
    return { ...bare, QueueUrl, QueueArn, receive, next: async () => JSON.parse((await receive())[0].Body) };
  }

  test("wake a long poll, redeliver, and delete only by the latest receipt", async () => {
    const { aws, sqs, QueueUrl, receive } = await start();
    const polling = receive({ VisibilityTimeout: 1 });
    await soon(() => aws.calls.some(({ action }) => action === "sqs:ReceiveMessage"));
    await sqs.sendMessageBatch({ QueueUrl, Entries: [{ Id: "a", MessageBody: "héllo" }] });
    const [first] = await polling;
    const [second] = await receive({ MessageSystemAttributeNames: ["ApproximateReceiveCount"] });
    expect(second).toMatchObject({ Body: "héllo", Attributes: { ApproximateReceiveCount: "2" } });
    await sqs.deleteMessage({ QueueUrl, ReceiptHandle: first.ReceiptHandle });
    expect(await receive({ WaitTimeSeconds: 0 })).toEqual([]);
    await sqs.changeMessageVisibility({
      QueueUrl,
      ReceiptHandle: second.ReceiptHandle,
      VisibilityTimeout: 0,
    });
    const [{ ReceiptHandle }] = await receive();
    expect(
      await sqs.deleteMessageBatch({
        QueueUrl,
        Entries: [
          { Id: "good", ReceiptHandle },
          { Id: "bad", ReceiptHandle: "x" },
        ],
      }),
    ).toMatchObject({
      Successful: [{ Id: "good" }],
      Failed: [{ Id: "bad", Code: "ReceiptHandleIsInvalid" }],
    });
    expect((await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ["All"] })).Attributes).toMatchObject({
      ApproximateNumberOfMessages: "0",
      ApproximateNumberOfMessagesNotVisible: "0",
    });
    await expect(sqs.getQueueUrl({ QueueName: "other" })).rejects.toMatchObject({
      name: "QueueDoesNotExist",
    });
  });

  test.for(["directly", "through SNS"])("get a hook's test message and its actions %s", async (route) => {
    const { aws, workers, autoScaling, QueueArn, next, powerOffOf } = await start();
    const [{ id }] = await workers();
    const { TopicArn } = await aws.call("sns", "CreateTopic", { Name: "hooks" });
    await aws.call("sns", "Subscribe", { TopicArn, Protocol: "sqs", Endpoint: QueueArn });
    const direct = route === "directly";
    const notice = async () => (direct ? next() : JSON.parse((await next()).Message));
    const hook = { ...group, LifecycleHookName: "drain" };
    const LifecycleTransition = "autoscaling:EC2_INSTANCE_TERMINATING";
    await autoScaling.putLifecycleHook({
      ...hook,
      LifecycleTransition,
      NotificationTargetARN: direct ? QueueArn : TopicArn,
      RoleARN: "role",
    });
    expect(await notice()).toMatchObject({ Event: "autoscaling:TEST_NOTIFICATION" });
    await autoScaling.setDesiredCapacity({ ...group, DesiredCapacity: 0 });
    const { LifecycleActionToken, ...rest } = await notice();
    expect(rest).toMatchObject({
      ...hook,
      LifecycleTransition,
      EC2InstanceId: id,
      Origin: "AutoScalingGroup",
      Destination: "EC2",
    });
    await autoScaling.completeLifecycleAction({
      ...hook,
      LifecycleActionToken,
      LifecycleActionResult: "CONTINUE",
    });
    await powerOffOf(id);
  });

  test("get the events that a rule matches, and no others", async () => {
    const { aws, workers, autoScaling, QueueArn, next } = await start();
    const patterns = {
      notices: { "detail-type": [{ "anything-but": "EC2 Instance State-change Notification" }] },
      states: { source: ["aws.ec2"], detail: { state: [{ prefix: "shut" }] } },
    };
    for (const [Name, pattern] of Object.entries(patterns)) {
      await aws.call("events", "PutRule", { Name, EventPattern: JSON.stringify(pattern) });
      await aws.call("events", "PutTargets", { Rule: Name, Targets: [{ Id: "1", Arn: QueueArn }] });
    }
    const [{ id }] = await workers({ hookSeconds: 300 });
    for (const kind of ["spot", "rebalance", "maintenance"] as const) aws.interrupt(id, kind);
    await autoScaling.setDesiredCapacity({ ...group, DesiredCapacity: 0 });
    expect([await next(), await next(), await next(), await next()]).toMatchObject([
      {
        "detail-type": "EC2 Spot Instance Interruption Warning",
        detail: { "instance-id": id, "instance-action": "terminate" },
      },
      { "detail-type": "EC2 Instance Rebalance Recommendation" },
      {
        source: "aws.health",
        detail: { eventTypeCategory: "scheduledChange", affectedEntities: [{ entityValue: id }] },
      },
      { "detail-type": "EC2 Instance-terminate Lifecycle Action", detail: { EC2InstanceId: id } },
    ]);
    await autoScaling.deleteLifecycleHook({ ...group, LifecycleHookName: "drain" });
    expect((await next()).detail).toEqual({ "instance-id": id, state: "shutting-down" });
  });
});

describe("every call", () => {
  const raise = { ...group, DesiredCapacity: 2 };

  test("is refused if it, or one of its parameters, is not modelled", async () => {
    const { workers, autoScaling, ec2, eks } = await startBareAws();
    await workers({ size: 0 });
    await expect(autoScaling.describePolicies({})).rejects.toThrow(
      "does not model the action autoscaling:DescribePolicies",
    );
    await expect(autoScaling.updateAutoScalingGroup({ ...group, PlacementGroup: "close" })).rejects.toThrow(
      "the parameter PlacementGroup",
    );
    await expect(ec2.terminateInstances({ InstanceIds: [MISSING], DryRun: true })).rejects.toThrow(
      "the parameter DryRun",
    );
    await expect(eks.listClusters({})).rejects.toThrow("does not model the EKS call GET /clusters");
  });

  test.for([
    { kind: "rateLimit", error: { name: "Throttling" }, desired: 0 },
    { kind: "serverError", error: { $metadata: { httpStatusCode: 500 } }, desired: 0 },
    { kind: "expiredCredentials", error: { name: "ExpiredToken" }, desired: 0 },
    { kind: "lostReply", error: { code: "ECONNRESET" }, desired: 2 },
  ])("can meet the fault $kind", async ({ kind, error, desired }) => {
    const { aws, workers, describeGroup } = await startBareAws({
      faults: [{ kind, action: "autoscaling:SetDesiredCapacity", count: 1 }],
    });
    await workers({ size: 0 });
    const once = new AutoScaling({ ...awsClientConfig(aws.env), maxAttempts: 1 });
    await expect(once.setDesiredCapacity(raise)).rejects.toMatchObject(error);
    expect((await describeGroup("workers")).DesiredCapacity).toBe(desired);
    await once.setDesiredCapacity(raise);
  });

  test("can be watched from both sides of its effect, which a stale read misses", async () => {
    const { aws, workers, as, describeGroup } = await startBareAws();
    await workers({ size: 0 });
    const seen = [];
    const look = async () =>
      void seen.push(
        (await aws.call("autoscaling", "DescribeAutoScalingGroups")).AutoScalingGroups[0].DesiredCapacity,
      );
    Object.assign(aws.settings, { beforeCall: look, afterCall: look, listLagSeconds: 600 });
    await as("scaler").autoScaling.setDesiredCapacity(raise);
    expect(seen).toEqual([0, 2]);
    expect(aws.calls.at(-1)).toMatchObject({
      action: "autoscaling:SetDesiredCapacity",
      caller: "scaler",
      params: raise,
    });
    expect((await describeGroup("workers")).DesiredCapacity).toBe(0);
    aws.settings.listLagSeconds = 0;
    expect((await describeGroup("workers")).DesiredCapacity).toBe(2);
  });

  test("is held against its caller's IAM policy", async () => {
    const owned = { StringEquals: { "autoscaling:ResourceTag/owner": "us" } };
    const Statement = [
      {
        Effect: "Allow",
        Action: "autoscaling:Set*",
        Resource: "arn:aws:autoscaling:*:*:autoScalingGroup:*",
        Condition: owned,
      },
      { Effect: "Allow", Action: ["autoscaling:Describe*"], Resource: "*", Condition: owned },
      { Effect: "Allow", Action: "autoscaling:CreateOrUpdateTags", Resource: "*" },
      {
        Effect: "Deny",
        Action: "*",
        Resource: "*",
        Condition: { "ForAnyValue:StringLike": { "aws:TagKeys": ["kubernetes.io/*"] } },
      },
    ];
    const { aws, createGroup, as } = await startBareAws({ policies: { limited: [{ Statement }] } });
    await createGroup("workers", { size: 0, tags: { owner: "us" } });
    await createGroup("theirs", { size: 0 });
    const { autoScaling, ec2 } = as("limited");
    const putTag = (Key) =>
      autoScaling.createOrUpdateTags({
        Tags: [{ ResourceId: "workers", ResourceType: "auto-scaling-group", Key }],
      });
    await autoScaling.setDesiredCapacity(raise);
    await putTag("team");
    const denied = { name: "AccessDenied" };
    await expect(
      autoScaling.setDesiredCapacity({ ...raise, AutoScalingGroupName: "theirs" }),
    ).rejects.toMatchObject(denied);
    await expect(putTag("kubernetes.io/cluster/prod")).rejects.toMatchObject(denied);
    // A describe call has no resource, so a condition on a resource's tag never holds.
    await expect(autoScaling.describeWarmPool(group)).rejects.toMatchObject(denied);
    await expect(ec2.describeInstances({})).rejects.toThrow(
      "not authorized to perform: ec2:DescribeInstances",
    );
    expect(aws.calls.at(-1).error).toBe("UnauthorizedOperation");
  });
});

test("the AWS CLI works against every service", async (context) => {
  const program = await outsideTool("aws", context);
  const { aws, membersIn } = await startBareAws();
  const cli = async (command) => {
    const { stdout } = await promisify(execFile)(program, [...command.split(" "), "--output", "text"], {
      env: { ...process.env, ...aws.env },
    });
    return stdout.trim();
  };
  expect(await cli("sts get-caller-identity --query Account")).toBe("123456789012");
  await cli(
    'ec2 create-launch-template --launch-template-name workers --launch-template-data {"ImageId":"ami-1","InstanceType":"m5.large"}',
  );
  await cli(
    "autoscaling create-auto-scaling-group --auto-scaling-group-name workers --launch-template LaunchTemplateName=workers " +
      "--min-size 1 --max-size 2 --availability-zones us-east-1a --tags Key=team,Value=a",
  );
  const [{ id }] = await membersIn("InService", 1);
  expect(
    await cli("autoscaling describe-auto-scaling-groups --query AutoScalingGroups[].Instances[].InstanceId"),
  ).toBe(id);
  expect(
    await cli(
      "ec2 describe-instances --filters Name=tag:team,Values=a --query Reservations[].Instances[].[InstanceId,State.Name]",
    ),
  ).toBe(`${id}\trunning`);
  expect(
    await cli(
      "eks create-nodegroup --cluster-name sandbox --nodegroup-name web --subnets subnet-a --node-role role --query nodegroup.status",
    ),
  ).toBe("CREATING");
  expect(
    await cli(
      "ec2 get-instance-types-from-instance-requirements --architecture-types x86_64 --virtualization-types hvm " +
        '--instance-requirements {"VCpuCount":{"Min":2,"Max":2},"MemoryMiB":{"Min":0},"AllowedInstanceTypes":["m5.*"]}',
    ),
  ).toBe("INSTANCETYPES\tm5.large");
  expect(await cli("sqs create-queue --queue-name events --attributes MessageRetentionPeriod=300")).toMatch(
    /\/123456789012\/events$/,
  );
  const topic = await cli("sns create-topic --name hooks");
  expect(
    await cli(
      `sns subscribe --topic-arn ${topic} --protocol sqs --notification-endpoint arn:aws:sqs:us-east-1:123456789012:events --attributes RawMessageDelivery=true`,
    ),
  ).toContain(topic);
  expect(await cli('events put-rule --name spot --event-pattern {"source":["aws.ec2"]}')).toMatch(
    /:rule\/spot$/,
  );
  await expect(
    cli("autoscaling set-desired-capacity --auto-scaling-group-name workers --desired-capacity 3"),
  ).rejects.toThrow(/ValidationError.*above max value/);
});
