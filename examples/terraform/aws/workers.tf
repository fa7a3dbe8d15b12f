# The group of examples/node-groups/warm-pool.yaml. Terraform owns its machines' make-up and its outer bounds.

locals {
  # Every group needs both: the IAM policies go by the first, and queue mode by the second.
  group_tags = {
    "kubernetes.io/cluster/${var.cluster_name}" = "owned"
    "aws-node-termination-handler/managed"      = "true"
  }
}

resource "aws_iam_instance_profile" "workers" {
  name = "${var.cluster_name}-workers"
  role = var.workers.role_name
}

resource "aws_launch_template" "workers" {
  name                   = "${var.cluster_name}-workers"
  image_id               = var.workers.image_id
  instance_type          = "m5.large"
  vpc_security_group_ids = var.workers.security_group_ids
  user_data              = filebase64(var.workers.user_data_file)

  iam_instance_profile {
    arn = aws_iam_instance_profile.workers.arn
  }

  # Only the host's network reaches the metadata service: the agent does, and other pods do not.
  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }
}

resource "aws_autoscaling_group" "workers" {
  name                = "workers"
  min_size            = 0
  max_size            = 20
  vpc_zone_identifier = var.workers.subnet_ids

  launch_template {
    id      = aws_launch_template.workers.id
    version = aws_launch_template.workers.latest_version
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
    ignore_changes = [desired_capacity, warm_pool, protect_from_scale_in]
  }
}

# Holds a machine that AWS removes until it is drained. With CONTINUE it still goes if nothing answers.
resource "aws_autoscaling_lifecycle_hook" "drain" {
  name                   = "drain"
  autoscaling_group_name = aws_autoscaling_group.workers.name
  lifecycle_transition   = "autoscaling:EC2_INSTANCE_TERMINATING"
  heartbeat_timeout      = 300
  default_result         = "CONTINUE"
}
