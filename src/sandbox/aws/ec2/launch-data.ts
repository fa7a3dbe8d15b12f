import { z } from "zod";
import { flag, int, list, optional, type Params, text } from "../action.ts";
import { tagMap } from "../tags.ts";
import { instanceRequirements } from "./requirements.ts";

const MAX_USER_DATA_BYTES = 16_384;

const userData = z
  .base64("Invalid BASE64 encoding of user data")
  .refine(
    (data) => Buffer.byteLength(data, "base64") <= MAX_USER_DATA_BYTES,
    `User data is limited to ${MAX_USER_DATA_BYTES} bytes`,
  );
const onOff = z.enum(["enabled", "disabled"]);
const ebs = optional({
  VolumeSize: int(1),
  VolumeType: text,
  Encrypted: flag,
  KmsKeyId: text,
  Iops: int(),
  Throughput: int(),
  DeleteOnTermination: flag,
});

export const tagSpecifications = list(
  z.strictObject({ ResourceType: text, Tags: list(z.strictObject({ Key: text, Value: text.optional() })) }),
);

/** What a launch template and `RunInstances` have in common. */
export const launchData = optional({
  ImageId: text,
  InstanceType: text,
  UserData: userData,
  KeyName: text,
  SecurityGroupIds: list(text),
  IamInstanceProfile: z.strictObject(optional({ Arn: text, Name: text })),
  BlockDeviceMappings: list(
    z.strictObject({ DeviceName: text, ...optional({ Ebs: z.strictObject(ebs), VirtualName: text }) }),
  ),
  HibernationOptions: z.strictObject({ Configured: flag }),
  InstanceMarketOptions: z.strictObject({
    MarketType: z.literal("spot"),
    SpotOptions: z
      .strictObject(
        optional({
          SpotInstanceType: z.literal("one-time"),
          InstanceInterruptionBehavior: z.literal("terminate"),
        }),
      )
      .optional(),
  }),
  MetadataOptions: z.strictObject(
    optional({
      HttpTokens: z.enum(["optional", "required"]),
      HttpEndpoint: onOff,
      HttpPutResponseHopLimit: int(1, 64),
      InstanceMetadataTags: onOff,
    }),
  ),
  Placement: z.strictObject({ AvailabilityZone: text }),
  TagSpecifications: tagSpecifications,
});

export const templateData = { ...launchData, InstanceRequirements: instanceRequirements.optional() };

export type LaunchData = Params<typeof templateData>;

export function tagsFor(
  resourceType: string,
  specifications: LaunchData["TagSpecifications"],
): Map<string, string> {
  return tagMap(
    specifications?.flatMap(({ ResourceType, Tags }) => (ResourceType === resourceType ? Tags : [])),
  );
}
