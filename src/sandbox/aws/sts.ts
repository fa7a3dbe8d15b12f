import { action, QUERY_CODES, type Service } from "./action.ts";
import { ACCOUNT_ID } from "./catalog.ts";

export const sts: Service = {
  codes: QUERY_CODES,
  actions: {
    GetCallerIdentity: action({}, (_, { caller }) => ({
      UserId: caller,
      Account: ACCOUNT_ID,
      Arn: `arn:aws:iam::${ACCOUNT_ID}:user/${caller}`,
    })),
  },
};
