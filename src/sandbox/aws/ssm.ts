// Systems Manager's Parameter Store, as far as launch templates use it to name an image.

import { z } from "zod";
import type { Account } from "./account.ts";
import { action, flag, JSON_CODES, list, optional, type Service, text } from "./action.ts";
import { arnOf } from "./catalog.ts";
import { AwsError } from "./errors.ts";
import { isAllowed } from "./iam.ts";

export interface Parameter {
  Name: string;
  Type: string;
  DataType: string;
  Value: string;
  Version: number;
  LastModifiedDate: Date;
}

const ALIAS = "resolve:ssm:";
const IMAGE = "aws:ec2:image";

const arnOfParameter = (name: string): string => arnOf("ssm", `parameter/${name.replace(/^\//, "")}`);

/** AWS publishes an image under every such name. Its id has the words of the name that say what it is. */
function publicParameter(Name: string): Parameter[] | undefined {
  if (!Name.startsWith("/aws/service/")) return undefined;
  const words = Name.toLowerCase().match(/bottlerocket|ubuntu|windows|arm64/g) ?? [];
  const Value = ["ami", ...words, "0123456789abcdef0"].join("-");
  return [{ Name, Type: "String", DataType: "text", Value, Version: 1, LastModifiedDate: new Date(0) }];
}

/** By `NAME` or `NAME:VERSION`. */
function lookUp(
  { parameters }: Account,
  reference: string,
): (Parameter & Record<string, unknown>) | undefined {
  const [name = "", selector] = reference.split(":");
  const versions = parameters.get(name) ?? publicParameter(name);
  const found = selector ? versions?.[Number(selector) - 1] : versions?.at(-1);
  return found && { ...found, ARN: arnOfParameter(name), Selector: selector && `:${selector}` };
}

/** The image that an id or a `resolve:ssm:` alias stands for now. EC2 reads it with the rights of `caller`. */
export function resolveImage(account: Account, imageId: string | undefined, caller = ""): string | undefined {
  if (!imageId?.startsWith(ALIAS)) return imageId;
  const reference = imageId.slice(ALIAS.length);
  const { policies } = account.settings;
  const resource = { arn: arnOfParameter(reference.replace(/:.*/, "")) };
  const request = { action: "ssm:GetParameters", resource, tags: [] };
  if (Object.hasOwn(policies, caller) && !isAllowed(policies[caller] ?? [], request))
    throw new AwsError("SsmAccessDenied", `Access denied to SSM: not authorized to get ${resource.arn}.`);
  const value = lookUp(account, reference)?.Value;
  if (value?.startsWith("ami-")) return value;
  throw new AwsError("SsmInvalidParameter", `The following SSM parameters name no image: ${reference}.`);
}

const notFound = (name: string): AwsError =>
  new AwsError("ParameterNotFound", `Parameter ${name} not found.`);

export const ssm: Service = {
  codes: { ...JSON_CODES, internal: ["InternalServerError", 500] },
  resourcesOf: (_, { Name, Names = [Name] }) =>
    (Names as string[]).map((name) => ({ arn: arnOfParameter(name.replace(/:.*/, "")) })),
  actions: {
    PutParameter: action(
      {
        Name: text.regex(/^([\w.-]+|(\/[\w.-]+)+)$/).max(1011),
        Value: text.min(1).max(4096),
        ...optional({
          Type: z.enum(["String", "StringList"]),
          DataType: z.enum(["text", IMAGE]),
          Overwrite: flag,
          Description: text,
          Tier: z.literal("Standard"),
        }),
      },
      ({ Name, Value, Overwrite, ...given }, { account }) => {
        if (/^\/?(aws|ssm)/i.test(Name))
          throw new AwsError("AccessDeniedException", `No access to reserved parameter name: ${Name}.`);
        const versions = account.parameters.get(Name) ?? [];
        if (versions.length > 0 && !Overwrite)
          throw new AwsError(
            "ParameterAlreadyExists",
            "The parameter already exists. Set Overwrite to replace its value.",
          );
        const { Type, DataType = "text" } = { ...versions.at(-1), ...given };
        if (!Type)
          throw new AwsError(
            "ValidationException",
            "A parameter type is required when you create a parameter.",
          );
        const Version = versions.length + 1;
        // An image is validated after the call has succeeded, and one that fails is never stored.
        if (DataType !== IMAGE || Value.startsWith("ami-")) {
          const parameter = { Name, Type, DataType, Value, Version, LastModifiedDate: account.date() };
          account.parameters.set(Name, [...versions, parameter]);
        }
        return { Version, Tier: "Standard" };
      },
    ),

    GetParameter: action({ Name: text, WithDecryption: flag.optional() }, ({ Name }, { account }) => {
      const Parameter = lookUp(account, Name);
      if (!Parameter) throw notFound(Name);
      return { Parameter };
    }),

    GetParameters: action(
      { Names: list(text, 10), WithDecryption: flag.optional() },
      ({ Names }, { account }) => ({
        Parameters: Names.flatMap((name) => lookUp(account, name) ?? []),
        InvalidParameters: Names.filter((name) => !lookUp(account, name)),
      }),
    ),

    DeleteParameter: action({ Name: text }, ({ Name }, { account }) => {
      if (!account.parameters.delete(Name)) throw notFound(Name);
    }),
  },
};
