locals {
  irsa            = var.oidc_provider_arn != null
  issuer          = local.irsa ? split("oidc-provider/", var.oidc_provider_arn)[1] : ""
  service_account = "nodetide-controller"

  policy_variables = {
    CLUSTER_NAME = var.cluster_name
    QUEUE_ARN    = aws_sqs_queue.interruptions.arn
  }

  trust_irsa = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRoleWithWebIdentity"
      Principal = { Federated = var.oidc_provider_arn }
      Condition = {
        StringEquals = {
          "${local.issuer}:aud" = "sts.amazonaws.com"
          "${local.issuer}:sub" = "system:serviceaccount:${var.namespace}:${local.service_account}"
        }
      }
    }]
  })

  trust_pod_identity = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = ["sts:AssumeRole", "sts:TagSession"]
      Principal = { Service = "pods.eks.amazonaws.com" }
    }]
  })
}

resource "aws_iam_role" "controller" {
  name               = "${var.cluster_name}-nodetide"
  assume_role_policy = local.irsa ? local.trust_irsa : local.trust_pod_identity
}

resource "aws_iam_role_policy" "controller" {
  for_each = var.features
  role     = aws_iam_role.controller.name
  name     = each.key
  policy   = templatefile("${path.module}/../../iam/${each.key}.json", local.policy_variables)
}

# The cluster needs the eks-pod-identity-agent add-on too.
resource "aws_eks_pod_identity_association" "controller" {
  count           = local.irsa ? 0 : 1
  cluster_name    = var.cluster_name
  namespace       = var.namespace
  service_account = local.service_account
  role_arn        = aws_iam_role.controller.arn
}

# Lets the boot gate say that a machine has warmed, so that it is stopped sooner.
resource "aws_iam_role_policy" "workers" {
  role   = var.workers.role_name
  name   = "nodetide-own-hook"
  policy = templatefile("${path.module}/../../iam/own-hook.json", local.policy_variables)
}
