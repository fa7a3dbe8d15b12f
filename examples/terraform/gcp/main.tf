# The controller's identity on GCP, for NodeGroups with spec.gcp.

terraform {
  required_providers {
    google = {
      source  = "hashicorp/google"
      version = "~> 7.0"
    }
  }
}

variable "project" {
  type = string
}

variable "node_service_account" {
  description = "The email of the service account that the instance templates name"
  type        = string
}

variable "namespace" {
  description = "Where the chart is installed"
  type        = string
  default     = "kube-system"
}

locals {
  role = yamldecode(file("${path.module}/../../gcp/role.yaml"))
}

resource "google_service_account" "controller" {
  project    = var.project
  account_id = "nodetide-controller"
}

resource "google_project_iam_custom_role" "controller" {
  project     = var.project
  role_id     = "nodetide"
  title       = local.role.title
  description = local.role.description
  permissions = local.role.includedPermissions
}

resource "google_project_iam_member" "controller" {
  project = var.project
  role    = google_project_iam_custom_role.controller.name
  member  = google_service_account.controller.member
}

# On the nodes' account alone: on the project, the controller could start a VM as anyone.
resource "google_service_account_iam_member" "act_as_nodes" {
  service_account_id = "projects/${var.project}/serviceAccounts/${var.node_service_account}"
  role               = "roles/iam.serviceAccountUser"
  member             = google_service_account.controller.member
}

resource "google_service_account_iam_member" "workload_identity" {
  service_account_id = google_service_account.controller.name
  role               = "roles/iam.workloadIdentityUser"
  member             = "serviceAccount:${var.project}.svc.id.goog[${var.namespace}/nodetide-controller]"
}

output "helm_values" {
  value = yamlencode({
    controller = {
      serviceAccount = { annotations = { "iam.gke.io/gcp-service-account" = google_service_account.controller.email } }
    }
  })
}
