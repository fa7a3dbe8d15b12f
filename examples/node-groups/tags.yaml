# Tags an EKS managed node group's Auto Scaling group and its instances, and leaves its size alone.
apiVersion: nodetide.io/v1alpha1
kind: NodeGroup
metadata:
  name: general
spec:
  aws:
    eksNodeGroup: { cluster: prod, name: general }
    additionalTags:
      cost/team: search
