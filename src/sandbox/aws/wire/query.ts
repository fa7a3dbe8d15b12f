import { decodeForm } from "./form.ts";
import type { Protocol } from "./protocol.ts";
import { toXml, type XmlStyle, xmlReply } from "./xml.ts";

const STYLE: XmlStyle = { item: "member", nameOf: (key) => key };

export function queryProtocol(namespace: string): Protocol {
  return {
    decode: decodeForm,
    encode(result, action, RequestId) {
      const content = { [`${action}Result`]: result, ResponseMetadata: { RequestId } };
      return xmlReply(`${action}Response`, toXml(content, STYLE), namespace);
    },
    encodeError({ code, message, status }, RequestId) {
      const error = { Type: status < 500 ? "Sender" : "Receiver", Code: code, Message: message };
      return xmlReply("ErrorResponse", toXml({ Error: error, RequestId }, STYLE), namespace);
    },
  };
}

// EC2's dialect names a list in the singular in requests, and a member in lower camel case in replies, except:
const EC2_LISTS = new Map([
  ["ResourceId", "Resources"],
  ["LaunchTemplateVersion", "Versions"],
]);
const EC2_MEMBERS: Record<string, string> = {
  AcceleratorManufacturers: "acceleratorManufacturerSet",
  AcceleratorNames: "acceleratorNameSet",
  AcceleratorTypes: "acceleratorTypeSet",
  AllowedInstanceTypes: "allowedInstanceTypeSet",
  AvailabilityZones: "availabilityZoneInfo",
  "AvailabilityZones.State": "zoneState",
  BlockDeviceMappings: "blockDeviceMappingSet",
  CpuManufacturers: "cpuManufacturerSet",
  ExcludedInstanceTypes: "excludedInstanceTypeSet",
  Images: "imagesSet",
  "Images.BlockDeviceMappings": "blockDeviceMapping",
  "Images.State": "imageState",
  InstanceGenerations: "instanceGenerationSet",
  Instances: "instancesSet",
  "Instances.State": "instanceState",
  InstanceTypes: "instanceTypeSet",
  LaunchTemplateVersions: "launchTemplateVersionSet",
  PublicDnsName: "dnsName",
  Reservations: "reservationSet",
  SecurityGroupIds: "securityGroupIdSet",
  SpotPriceHistory: "spotPriceHistorySet",
  StartingInstances: "instancesSet",
  StoppingInstances: "instancesSet",
  Subnets: "subnetSet",
  SuccessfullyDeletedLaunchTemplateVersions: "successfullyDeletedLaunchTemplateVersionSet",
  Tags: "tagSet",
  TagSpecifications: "tagSpecificationSet",
  TerminatingInstances: "instancesSet",
  UnsuccessfullyDeletedLaunchTemplateVersions: "unsuccessfullyDeletedLaunchTemplateVersionSet",
};

const EC2_STYLE: XmlStyle = {
  item: "item",
  nameOf: (key, parent) =>
    EC2_MEMBERS[`${parent}.${key}`] ?? EC2_MEMBERS[key] ?? key.charAt(0).toLowerCase() + key.slice(1),
};

export const ec2Protocol: Protocol = {
  decode: (request, body) =>
    decodeForm(request, body, (name) => EC2_LISTS.get(name) ?? name.replace(/s?$/, "s")),
  encode(result, action, requestId) {
    const content = toXml({ requestId }, EC2_STYLE) + toXml(result, EC2_STYLE);
    return xmlReply(`${action}Response`, content, "http://ec2.amazonaws.com/doc/2016-11-15/");
  },
  encodeError({ code, message }, RequestID) {
    return xmlReply(
      "Response",
      toXml({ Errors: { Error: { Code: code, Message: message } }, RequestID }, STYLE),
    );
  },
};
