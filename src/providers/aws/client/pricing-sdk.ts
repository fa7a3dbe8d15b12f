// Loaded at the first price, and only with the parts in use.
export { PricingClient, paginateGetProducts } from "@aws-sdk/client-pricing";
