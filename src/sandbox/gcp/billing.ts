// The Cloud Billing Catalog API's list of Compute Engine SKUs. It needs no permission, only to be enabled.

import { PROJECT_NUMBER, REGION } from "./catalog.ts";
import { ApiError, invalid } from "./errors.ts";
import type { Route } from "./route.ts";

/** US dollars an hour, for a core and for a GiB. */
const RATES: Record<string, [number, number]> = {
  "E2 Instance": [0.02181159, 0.00292353],
  "N1 Predefined Instance": [0.031611, 0.004237],
  "N2 Instance": [0.031611, 0.004237],
  "N2 Custom Instance": [0.033174, 0.004446],
  "N2 Sole Tenancy Instance": [0.034772, 0.004661],
  "N2D AMD Instance": [0.027502, 0.003686],
  "T2A Arm Instance": [0.0249, 0.0034],
  "G2 Instance": [0.024988, 0.002927],
};
const GPUS = { "Nvidia L4": 0.56004, "Nvidia Tesla T4": 0.35 };
const PLACES: [name: string, regions: string[], factor: number][] = [
  ["Americas", [REGION, "us-east1", "us-west1"], 1],
  ["Frankfurt", ["europe-west3"], 1.29],
];
const SPOT_SHARE = 0.35;

function sku(description: string, usageType: string, serviceRegions: string[], dollars: number): object {
  const unitPrice = {
    currencyCode: "USD",
    units: String(Math.floor(dollars)),
    nanos: Math.round((dollars % 1) * 1e9),
  };
  const usageUnit = / Ram /.test(description) ? "GiBy.h" : "h";
  return {
    description,
    category: { serviceDisplayName: "Compute Engine", resourceFamily: "Compute", usageType },
    serviceRegions,
    pricingInfo: [{ pricingExpression: { usageUnit, tieredRates: [{ startUsageAmount: 0, unitPrice }] } }],
    serviceProviderName: "Google",
  };
}

const SKUS = PLACES.flatMap(([place, regions, factor]) => {
  const parts = Object.entries(RATES).flatMap(([family, [core, ram]]): [string, number][] => [
    [`${family} Core`, core * factor],
    [`${family} Ram`, ram * factor],
  ]);
  return [
    ...parts.flatMap(([part, rate]) => [
      sku(`${part} running in ${place}`, "OnDemand", regions, rate),
      sku(`Spot Preemptible ${part} running in ${place}`, "Preemptible", regions, rate * SPOT_SHARE),
      sku(`Commitment v1: ${part} running in ${place}`, "Commit1Yr", regions, rate * 0.63),
      sku(`DWS Defined Duration ${part} running in ${place}`, "OnDemand", regions, rate * 0.8),
    ]),
    ...Object.entries(GPUS).flatMap(([gpu, rate]) => [
      sku(`${gpu} GPU running in ${place}`, "OnDemand", regions, rate * factor),
      sku(
        `${gpu} GPU attached to Spot Preemptible VMs running in ${place}`,
        "Preemptible",
        regions,
        rate * factor * SPOT_SHARE,
      ),
    ]),
  ];
});

export const skusRoute: Route = {
  pattern: "GET /v1/services/6F81-5844-456A/skus",
  permission: "cloudbilling.services.skus.list",
  parameters: ["currencyCode", "pageSize", "pageToken"],
  anyProject: true,
  handle({ project: { settings }, query: { currencyCode = "USD", pageSize, pageToken } }) {
    if (!settings.billingApi) {
      const message = `Cloud Billing API has not been used in project ${PROJECT_NUMBER} before or it is disabled.`;
      throw new ApiError(403, "accessNotConfigured", message);
    }
    if (currencyCode !== "USD") throw invalid("currencyCode", currencyCode, "The sandbox has only USD.");
    const start = Number(pageToken || 0);
    if (!Number.isInteger(start) || start < 0) throw invalid("pageToken", pageToken, "Unknown token.");
    // The real list takes several pages.
    const end = start + Math.min(Number(pageSize) || 5000, 100);
    return { skus: SKUS.slice(start, end), nextPageToken: end < SKUS.length ? String(end) : "" };
  },
};
