# What nodetide needs on an existing EKS cluster: roles, a queue, and one group that it sizes.

terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

provider "aws" {
  # The tags that NodeGroups declare, and nodetide's own. Without this, each apply removes them.
  ignore_tags {
    key_prefixes = ["cost/", "nodetide.io/"]
  }
}

variable "cluster_name" {
  type = string
}

variable "features" {
  description = "The controller's policies, by their names in examples/iam"
  type        = set(string)
  default     = ["labels", "tags", "scaling", "warm-pools", "renewal", "queue"]
}

variable "namespace" {
  description = "Where the chart is installed"
  type        = string
  default     = "kube-system"
}

variable "oidc_provider_arn" {
  description = "The cluster's IAM OIDC provider, for IRSA. Left out, EKS Pod Identity is used"
  type        = string
  default     = null
}

variable "workers" {
  description = "The group's machines. Make user_data_file with: nodetide userdata --os al2023 FILE"
  type = object({
    image_id           = string
    user_data_file     = string
    role_name          = string
    subnet_ids         = list(string)
    security_group_ids = list(string)
  })
}

output "helm_values" {
  value = yamlencode({
    clusterName = var.cluster_name
    controller = {
      queueUrl       = contains(var.features, "queue") ? aws_sqs_queue.interruptions.url : ""
      serviceAccount = { annotations = local.irsa ? { "eks.amazonaws.com/role-arn" = aws_iam_role.controller.arn } : {} }
    }
  })
}
