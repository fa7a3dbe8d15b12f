import { createHash } from "node:crypto";
import type { NodeGroupStatus, NodeTemplate } from "../../api/node-group.ts";
import { observedTemplate, templateFromShape, zonalTemplates } from "../../capacity/templates.ts";
import type { GroupDriver } from "./driver.ts";
import type { Pass } from "./pass.ts";

export async function templatesFor(pass: Pass, driver: GroupDriver): Promise<NodeGroupStatus> {
  const { group, cloud, status, term } = pass;
  const inputs = JSON.stringify([cloud.shapeKey, group.spec.autoscaling?.nodeHints]);
  const shapeKey = createHash("sha256").update(inputs).digest("hex").slice(0, 16);
  let base: NodeTemplate | undefined = observedTemplate(pass.machines);
  if (status.shapeKey === shapeKey) base ??= status.templates?.[0];
  if (group.spec.autoscaling) base ??= templateFromShape(await driver.shape(cloud, term.signal), group);
  return { shapeKey, templates: base && zonalTemplates(group, cloud, base) };
}
