// What a launch template leaves to its image, and to the account's defaults.

import { DescribeImagesCommand, GetEbsEncryptionByDefaultCommand, type Image } from "@aws-sdk/client-ec2";
import { HOUR, SECOND } from "../../../runtime/time.ts";
import type { Aws } from "./clients.ts";
import { type LaunchSettings, type Volume, volumesOf } from "./launch-settings.ts";

const USUAL_ROOTS = ["/dev/xvda", "/dev/sda1"];
const BOTTLEROCKET_DATA = "/dev/xvdb";

/** Undefined where it may not be read, or the template names it by an SSM parameter. */
export async function imageOf(aws: Aws, { imageId }: LaunchSettings): Promise<Image | undefined> {
  if (!imageId?.startsWith("ami-")) return undefined;
  return await aws.cache.optional(`ec2:DescribeImages ${imageId}`, HOUR, async () => {
    const { Images } = await aws.ec2.send(new DescribeImagesCommand({ ImageIds: [imageId] }));
    return Images?.[0];
  });
}

/** The volume for pods' files: the root, or Bottlerocket's data volume. */
export async function nodeDiskOf(
  aws: Aws,
  launch: LaunchSettings,
  bottlerocket: boolean,
): Promise<Volume | undefined> {
  const image = await imageOf(aws, launch);
  const roots = image?.RootDeviceName ? [image.RootDeviceName] : USUAL_ROOTS;
  const devices = bottlerocket ? [BOTTLEROCKET_DATA] : roots;
  const [set, inherited] = [launch.volumes, volumesOf(image?.BlockDeviceMappings)].map((volumes) =>
    volumes.find(({ device }) => devices.includes(device)),
  );
  const either = set ?? inherited;
  return (
    either && {
      device: either.device,
      sizeGiB: set?.sizeGiB ?? inherited?.sizeGiB,
      encrypted: set?.encrypted || inherited?.encrypted,
    }
  );
}

/** The template, the image or the account's default may each encrypt it. Undefined where one cannot be read. */
export async function isRootEncrypted(aws: Aws, launch: LaunchSettings): Promise<boolean | undefined> {
  if ((await nodeDiskOf(aws, launch, false))?.encrypted) return true;
  const byDefault = await aws.cache.optional("ec2:GetEbsEncryptionByDefault", 30 * SECOND, async () => {
    const answer = await aws.ec2.send(new GetEbsEncryptionByDefaultCommand({}));
    return answer.EbsEncryptionByDefault;
  });
  return byDefault || ((await imageOf(aws, launch)) && byDefault);
}
