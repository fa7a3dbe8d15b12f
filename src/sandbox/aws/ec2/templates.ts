import { z } from "zod";
import type { Account } from "../account.ts";
import { action, type Context, flag, int, list, optional, type Params, text } from "../action.ts";
import { AwsError } from "../errors.ts";
import { newestFirst, pageOf } from "../listing.ts";
import { resolveImage } from "../ssm.ts";
import { tagList } from "../tags.ts";
import { type LaunchData, tagSpecifications, tagsFor, templateData } from "./launch-data.ts";

interface TemplateVersion {
  number: number;
  description?: string;
  createdAt: Date;
  data: LaunchData;
}

export interface LaunchTemplate {
  id: string;
  name: string;
  tags: Map<string, string>;
  defaultVersion: number;
  versions: TemplateVersion[];
  /** The number of a deleted version is never used again. */
  lastNumber?: number;
}

const naming = optional({ LaunchTemplateId: text, LaunchTemplateName: text });
export const templateSpecification = z.strictObject({ ...naming, Version: text.optional() });
export type TemplateSpecification = z.infer<typeof templateSpecification>;

export function findTemplate({ templates }: Account, named: Params<typeof naming>): LaunchTemplate {
  const { LaunchTemplateId: id, LaunchTemplateName: name } = named;
  if (!id && !name) {
    throw new AwsError("MissingParameter", "Give a launch template ID or a launch template name.");
  }
  const found = id ? templates.get(id) : [...templates.values()].find((template) => template.name === name);
  if (found) return found;
  throw new AwsError(
    id ? "InvalidLaunchTemplateId.NotFound" : "InvalidLaunchTemplateName.NotFoundException",
    `The specified launch template, with template ${id ? `ID ${id}` : `name ${name}`}, does not exist.`,
  );
}

export function findVersion(
  { versions, defaultVersion }: LaunchTemplate,
  version = "$Default",
): TemplateVersion {
  const number = version === "$Default" ? defaultVersion : Number(version);
  const found = version === "$Latest" ? versions.at(-1) : versions.find((one) => one.number === number);
  if (found) return found;
  throw new AwsError(
    "InvalidLaunchTemplateId.VersionNotFound",
    `Could not find launch template version ${version}.`,
  );
}

export function addTemplate(
  account: Account,
  name: string,
  data: LaunchData,
  description?: string,
): LaunchTemplate {
  if ([...account.templates.values()].some((template) => template.name === name)) {
    throw new AwsError(
      "InvalidLaunchTemplateName.AlreadyExistsException",
      "Launch template name already in use.",
    );
  }
  const template = { id: account.newId("lt"), name, tags: new Map(), defaultVersion: 1, versions: [] };
  addVersion(account, template, data, description);
  account.templates.set(template.id, template);
  return template;
}

export function addVersion(
  account: Account,
  template: LaunchTemplate,
  data: LaunchData,
  description?: string,
): TemplateVersion {
  if (data.InstanceType && data.InstanceRequirements) {
    throw new AwsError("InvalidParameterCombination", "Give either InstanceType or InstanceRequirements.");
  }
  template.lastNumber = (template.lastNumber ?? 0) + 1;
  const version = { number: template.lastNumber, description, createdAt: account.date(), data };
  template.versions.push(version);
  return version;
}

function describeTemplate({ id, name, tags, defaultVersion, versions }: LaunchTemplate): object {
  return {
    LaunchTemplateId: id,
    LaunchTemplateName: name,
    CreateTime: versions[0]?.createdAt,
    DefaultVersionNumber: defaultVersion,
    LatestVersionNumber: versions.at(-1)?.number,
    Tags: tags.size > 0 ? tagList(tags) : undefined,
  };
}

function describeVersion({ id, name, defaultVersion }: LaunchTemplate, version: TemplateVersion): object {
  return {
    LaunchTemplateId: id,
    LaunchTemplateName: name,
    VersionNumber: version.number,
    VersionDescription: version.description,
    CreateTime: version.createdAt,
    DefaultVersion: version.number === defaultVersion,
    LaunchTemplateData: version.data,
  };
}

const content = {
  LaunchTemplateData: z.strictObject(templateData).default({}),
  ...optional({ VersionDescription: text, ClientToken: text }),
};
const paging = optional({ MaxResults: int(1, 200), NextToken: text });

const resolved = (version: TemplateVersion, { account, caller }: Context): TemplateVersion => ({
  ...version,
  data: { ...version.data, ImageId: resolveImage(account, version.data.ImageId, caller) },
});

export const templateActions = {
  CreateLaunchTemplate: action(
    {
      LaunchTemplateName: text.regex(/^[\w()./-]{3,128}$/),
      ...content,
      TagSpecifications: tagSpecifications.optional(),
    },
    ({ LaunchTemplateName, LaunchTemplateData, VersionDescription, TagSpecifications }, { account }) => {
      const template = addTemplate(account, LaunchTemplateName, LaunchTemplateData, VersionDescription);
      template.tags = tagsFor("launch-template", TagSpecifications);
      return { LaunchTemplate: describeTemplate(template) };
    },
  ),

  CreateLaunchTemplateVersion: action(
    { ...naming, ...content, SourceVersion: text.optional(), ResolveAlias: flag.optional() },
    (params, context) => {
      const { account } = context;
      const template = findTemplate(account, params);
      const source = params.SourceVersion ? findVersion(template, params.SourceVersion).data : {};
      const version = addVersion(
        account,
        template,
        { ...source, ...params.LaunchTemplateData },
        params.VersionDescription,
      );
      return {
        LaunchTemplateVersion: describeVersion(
          template,
          params.ResolveAlias ? resolved(version, context) : version,
        ),
      };
    },
  ),

  // The SDK calls the parameter DefaultVersion, and sends it as SetDefaultVersion.
  ModifyLaunchTemplate: action(
    { ...naming, ...optional({ SetDefaultVersion: text, DefaultVersion: text, ClientToken: text }) },
    (params, { account }) => {
      const template = findTemplate(account, params);
      template.defaultVersion = findVersion(
        template,
        params.SetDefaultVersion ?? params.DefaultVersion,
      ).number;
      return { LaunchTemplate: describeTemplate(template) };
    },
  ),

  DeleteLaunchTemplate: action(naming, (params, { account }) => {
    const template = findTemplate(account, params);
    account.templates.delete(template.id);
    return { LaunchTemplate: describeTemplate(template) };
  }),

  DeleteLaunchTemplateVersions: action(
    { ...naming, Versions: list(text, 200) },
    ({ Versions, ...named }, { account }) => {
      const template = findTemplate(account, named);
      const outcomes = Versions.map((version) => {
        const VersionNumber = Number(version);
        const item = { LaunchTemplateId: template.id, LaunchTemplateName: template.name, VersionNumber };
        const index = template.versions.findIndex(({ number }) => number === VersionNumber);
        if (index < 0)
          return {
            ...item,
            ResponseError: {
              Code: "launchTemplateVersionDoesNotExist",
              Message: "The version does not exist.",
            },
          };
        if (VersionNumber === template.defaultVersion)
          return {
            ...item,
            ResponseError: { Code: "unexpectedError", Message: "The default version cannot be deleted." },
          };
        template.versions.splice(index, 1);
        return item;
      });
      return {
        SuccessfullyDeletedLaunchTemplateVersions: outcomes.filter((one) => !("ResponseError" in one)),
        UnsuccessfullyDeletedLaunchTemplateVersions: outcomes.filter((one) => "ResponseError" in one),
      };
    },
  ),

  DescribeLaunchTemplates: action(
    { ...optional({ LaunchTemplateIds: list(text), LaunchTemplateNames: list(text) }), ...paging },
    (
      { LaunchTemplateIds = [], LaunchTemplateNames = [], MaxResults: size = 200, NextToken: token },
      { account },
    ) => {
      const named = [
        ...LaunchTemplateIds.map((LaunchTemplateId) => findTemplate(account, { LaunchTemplateId })),
        ...LaunchTemplateNames.map((LaunchTemplateName) => findTemplate(account, { LaunchTemplateName })),
      ];
      const all = named.length > 0 ? new Set(named) : account.templates.values();
      const { items, NextToken } = pageOf(account, all, { token, size, keyOf: ({ name }) => name });
      return { LaunchTemplates: items.map(describeTemplate), NextToken };
    },
  ),

  DescribeLaunchTemplateVersions: action(
    { ...naming, Versions: list(text).optional(), ResolveAlias: flag.optional(), ...paging },
    ({ Versions, ResolveAlias, MaxResults: size = 200, NextToken: token, ...named }, context) => {
      const { account } = context;
      const template = findTemplate(account, named);
      const all = new Set(Versions?.map((version) => findVersion(template, version)) ?? template.versions);
      const { items, NextToken } = pageOf(account, all, {
        token,
        size,
        keyOf: ({ number }) => newestFirst(number),
      });
      return {
        LaunchTemplateVersions: items.map((version) =>
          describeVersion(template, ResolveAlias ? resolved(version, context) : version),
        ),
        NextToken,
      };
    },
  ),
};
