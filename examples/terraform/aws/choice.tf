# Groups for the planner to choose among by price: three shapes in each size, On-Demand and Spot.
# An empty group costs nothing. The launch template and the tags are those of workers.tf.
#   terraform apply -var 'sizes=["large","xlarge","2xlarge","4xlarge"]'
#   terraform output -raw node_groups | kubectl apply -f -

variable "sizes" {
  description = "Six groups are made for each of these instance sizes"
  type        = set(string)
  default     = []
}

locals {
  # 2, 4 and 8 GiB for each vCPU.
  shapes = ["c", "m", "r"]

  # AWS picks among a group's types, and the planner counts on the smallest and the dearest. So an On-Demand group has
  # one type, and a Spot group several of one size, for more pools to draw on.
  generations = {
    on-demand = ["6i"]
    spot      = ["6i", "6a", "5", "5a"]
  }

  choices = {
    for each in setproduct(local.shapes, var.sizes, keys(local.generations)) : join("-", each) => {
      types = [for generation in local.generations[each[2]] : "${each[0]}${generation}.${each[1]}"]
      spot  = each[2] == "spot"
    }
  }
}

resource "aws_autoscaling_group" "choice" {
  for_each            = local.choices
  name                = "${var.cluster_name}-${each.key}"
  min_size            = 0
  max_size            = 20
  vpc_zone_identifier = var.workers.subnet_ids

  mixed_instances_policy {
    instances_distribution {
      on_demand_percentage_above_base_capacity = each.value.spot ? 0 : 100
      spot_allocation_strategy                 = "price-capacity-optimized"
    }

    launch_template {
      launch_template_specification {
        launch_template_id = aws_launch_template.workers.id
        version            = aws_launch_template.workers.latest_version
      }

      dynamic "override" {
        for_each = each.value.types
        content {
          instance_type = override.value
        }
      }
    }
  }

  dynamic "tag" {
    for_each = local.group_tags
    content {
      key                 = tag.key
      value               = tag.value
      propagate_at_launch = true
    }
  }

  # nodetide owns these.
  lifecycle {
    ignore_changes = [desired_capacity, protect_from_scale_in]
  }
}

resource "aws_autoscaling_lifecycle_hook" "choice" {
  for_each               = aws_autoscaling_group.choice
  name                   = "drain"
  autoscaling_group_name = each.value.name
  lifecycle_transition   = "autoscaling:EC2_INSTANCE_TERMINATING"
  heartbeat_timeout      = 300
  default_result         = "CONTINUE"
}

# All have the same priority, so price decides. A pod keeps off Spot with nodeSelector nodetide.io/lifecycle: on-demand.
output "node_groups" {
  value = join("---\n", [
    for name, group in aws_autoscaling_group.choice : yamlencode({
      apiVersion = "nodetide.io/v1alpha1"
      kind       = "NodeGroup"
      metadata   = { name = name }
      spec = {
        aws         = { autoScalingGroup = group.name }
        autoscaling = { maxSize = group.max_size, consolidation = "Replace" }
      }
    })
  ])
}
