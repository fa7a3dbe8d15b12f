import { z } from "zod";
import type { Account } from "../account.ts";
import { action, int, list, optional, type Params, text } from "../action.ts";
import { AwsError } from "../errors.ts";
import { newestFirst, pageOf } from "../listing.ts";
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
  const found = version === "$Latest" ? versions.at(-1) : versions[number - 1];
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
  { versions }: LaunchTemplate,
  data: LaunchData,
  description?: string,
): TemplateVersion {
  if (data.InstanceType && data.InstanceRequirements) {
    throw new AwsError("InvalidParameterCombination", "Give either InstanceType or InstanceRequirements.");
  }
  const version = { number: versions.length + 1, description, createdAt: account.date(), data };
  versions.push(version);
  return version;
}

function describeTemplate({ id, name, tags, defaultVersion, versions }: LaunchTemplate): object {
  return {
    LaunchTemplateId: id,
    LaunchTemplateName: name,
    CreateTime: versions[0]?.createdAt,
    DefaultVersionNumber: defaultVersion,
    LatestVersionNumber: versions.length,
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
    { ...naming, ...content, SourceVersion: text.optional() },
    (params, { account }) => {
      const template = findTemplate(account, params);
      const source = params.SourceVersion ? findVersion(template, params.SourceVersion).data : {};
      const version = addVersion(
        account,
        template,
        { ...source, ...params.LaunchTemplateData },
        params.VersionDescription,
      );
      return { LaunchTemplateVersion: describeVersion(template, version) };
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
    { ...naming, Versions: list(text).optional(), ...paging },
    ({ Versions, MaxResults: size = 200, NextToken: token, ...named }, { account }) => {
      const template = findTemplate(account, named);
      const all = new Set(Versions?.map((version) => findVersion(template, version)) ?? template.versions);
      const { items, NextToken } = pageOf(account, all, {
        token,
        size,
        keyOf: ({ number }) => newestFirst(number),
      });
      return {
        LaunchTemplateVersions: items.map((version) => describeVersion(template, version)),
        NextToken,
      };
    },
  ),
};
