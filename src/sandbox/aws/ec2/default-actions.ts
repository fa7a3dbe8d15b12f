// The account's defaults for new instances.

import { z } from "zod";
import { type Action, action, int, optional } from "../action.ts";

const onOff = z.enum(["enabled", "disabled", "no-preference"]);

const setEncryption = (on: boolean): Action =>
  action({}, (_, { account }) => {
    account.encryptsVolumes = on;
    return { EbsEncryptionByDefault: on };
  });

export const defaultActions = {
  GetInstanceMetadataDefaults: action({}, (_, { account }) => ({
    AccountLevel: { ...account.metadataDefaults, ManagedBy: "account" },
  })),

  ModifyInstanceMetadataDefaults: action(
    optional({
      HttpTokens: z.enum(["optional", "required", "no-preference"]),
      HttpEndpoint: onOff,
      HttpPutResponseHopLimit: int(-1, 64),
      InstanceMetadataTags: onOff,
    }),
    (changes, { account }) => {
      const all = Object.entries({ ...account.metadataDefaults, ...changes });
      account.metadataDefaults = Object.fromEntries(
        all.filter(([, value]) => value !== "no-preference" && value !== -1),
      );
      return { Return: true };
    },
  ),

  GetEbsEncryptionByDefault: action({}, (_, { account }) => ({
    EbsEncryptionByDefault: account.encryptsVolumes,
  })),
  EnableEbsEncryptionByDefault: setEncryption(true),
  DisableEbsEncryptionByDefault: setEncryption(false),
};
