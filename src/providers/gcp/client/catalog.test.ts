import { expect, test } from "vitest";
import { addRates, machinePrice } from "./catalog.ts";

const sku = (description, dollars, usageType = "OnDemand") => ({
  description,
  category: { usageType },
  serviceRegions: ["us-central1"],
  pricingInfo: [
    {
      pricingExpression: {
        tieredRates: [{ unitPrice: { units: String(Math.floor(dollars)), nanos: (dollars % 1) * 1e9 } }],
      },
    },
  ],
});

const rates = addRates(new Map(), [
  sku("E2 Instance Core running in Americas", 2),
  sku("E2 Instance Ram running in Americas", 0.25),
  sku("Spot Preemptible E2 Instance Core running in Americas", 1, "Preemptible"),
  sku("Spot Preemptible E2 Instance Ram running in Americas", 0.125, "Preemptible"),
  sku("E2 Sole Tenancy Instance Core running in Americas", 9),
  sku("E2 Instance Core running in Americas", 9, "Commit1Yr"),
  sku("N2D AMD Custom Instance Core running in Americas", 3),
  sku("N2D AMD Custom Instance Ram running in Americas", 0.5),
  sku("N2 Instance Core running in Americas", 3),
  sku("N2 Instance Ram running in Americas", 0),
  sku("Nvidia L4 GPU attached to Spot Preemptible VMs running in Americas", 10, "Preemptible"),
]);

test.for([
  { name: "e2-standard-2", price: 6 },
  { name: "e2-standard-2", lifecycle: "spot", price: 3 },
  { name: "e2-standard-2", lifecycle: "spot", gpus: [{ type: "nvidia-l4", count: 2 }], price: 23 },
  { name: "e2-medium", price: 4 },
  { name: "n2d-custom-2-8192", price: 10 },
  { name: "n2d-custom-2-8192-ext", price: undefined },
  { name: "n2-standard-2", price: undefined },
  { name: "e2-standard-2", gpus: [{ type: "nvidia-new", count: 1 }], price: undefined },
  { name: "e2-standard-2", region: "europe-west3", price: undefined },
])("%j", ({ name, lifecycle = "on-demand", region = "us-central1", gpus = [], price }) => {
  expect(machinePrice(rates, { region, lifecycle }, { name, guestCpus: 2, memoryMb: 8192 }, gpus)).toBe(
    price,
  );
});
