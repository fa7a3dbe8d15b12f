# Generated from src/api by "npm run generate".
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodegroups.nodetide.io
spec:
  group: nodetide.io
  scope: Cluster
  names:
    kind: NodeGroup
    listKind: NodeGroupList
    plural: nodegroups
    singular: nodegroup
    shortNames:
      - ng
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
      additionalPrinterColumns:
        - name: Target
          type: integer
          jsonPath: .status.targetSize
        - name: Warming
          type: integer
          jsonPath: .status.warming
        - name: Warm
          type: integer
          jsonPath: .status.warm
        - name: Launching
          type: integer
          jsonPath: .status.launching
        - name: Joining
          type: integer
          jsonPath: .status.joining
        - name: Ready
          type: integer
          jsonPath: .status.ready
        - name: Draining
          type: integer
          jsonPath: .status.draining
        - name: Failed
          type: integer
          jsonPath: .status.failed
        - name: Outdated
          type: integer
          jsonPath: .status.outdated
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: USD/h
          type: string
          jsonPath: .status.hourlyCost
          priority: 1
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            spec:
              type: object
              properties:
                aws:
                  type: object
                  properties:
                    autoScalingGroup:
                      description: The name of a self-managed Auto Scaling group.
                      type: string
                      minLength: 1
                      maxLength: 255
                    eksNodeGroup:
                      description: An EKS managed node group.
                      type: object
                      properties:
                        cluster:
                          type: string
                          minLength: 1
                          maxLength: 100
                          description: The EKS cluster.
                        name:
                          type: string
                          minLength: 1
                          maxLength: 63
                          description: The node group.
                      required:
                        - cluster
                        - name
                    additionalTags:
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 256
                      description: Tags for the Auto Scaling group and its instances.
                      maxProperties: 50
                      x-kubernetes-validations:
                        - rule: self.all(k, size(k) >= 1 && size(k) <= 128)
                          message: a tag key must have 1 to 128 characters
                        - rule: self.all(k, !k.matches('(?i)^(aws:|eks:|kubernetes[.]io/cluster/)'))
                          message: "keys that start with aws:, eks:, kubernetes.io/cluster/ are reserved for AWS and EKS: remove them"
                        - rule: self.all(k, !self[k].matches('(?i)^aws:'))
                          message: "values that start with aws: are reserved: change them"
                    tagPruning:
                      default: Owned
                      description: Owned removes only tags that nodetide set. Unlisted removes all others too, protected ones aside.
                      type: string
                      enum:
                        - Owned
                        - Unlisted
                    warmPool:
                      type: object
                      properties:
                        minSize:
                          default: 0
                          description: Keep at least this many machines in the pool.
                          type: integer
                          minimum: 0
                          maximum: 100000
                        maxPreparedCapacity:
                          description: The most machines in service and in the pool together. Left out, the Auto Scaling group's maximum.
                          type: integer
                          minimum: 0
                          maximum: 100000
                        state:
                          default: Stopped
                          description: How pool members wait.
                          type: string
                          enum:
                            - Stopped
                            - Running
                            - Hibernated
                        reuseOnScaleIn:
                          default: false
                          description: Return idle machines to the pool instead of terminating them.
                          type: boolean
                      description: The warm pool to keep. Left out, a pool made elsewhere is used as it stands.
                      x-kubernetes-validations:
                        - rule: "!has(self.maxPreparedCapacity) || self.maxPreparedCapacity >= self.minSize"
                          message: maxPreparedCapacity must be at least minSize
                  description: Adopts an existing group. nodetide never creates or deletes one.
                  x-kubernetes-validations:
                    - rule: has(self.autoScalingGroup) != has(self.eksNodeGroup)
                      message: set exactly one of autoScalingGroup and eksNodeGroup
                    - rule: "!has(oldSelf.autoScalingGroup) || (has(self.autoScalingGroup) && self.autoScalingGroup == oldSelf.autoScalingGroup)"
                      message: "autoScalingGroup cannot be changed: create another NodeGroup for another group"
                    - rule: "!has(oldSelf.eksNodeGroup) || (has(self.eksNodeGroup) && self.eksNodeGroup == oldSelf.eksNodeGroup)"
                      message: "eksNodeGroup cannot be changed: create another NodeGroup for another group"
                gcp:
                  type: object
                  properties:
                    project:
                      type: string
                      minLength: 1
                      maxLength: 100
                      x-kubernetes-validations:
                        - rule: self.matches(r'^[a-z0-9][-a-z0-9.:]*$')
                          message: use the project's id, not its name
                      description: The project id.
                    zones:
                      minItems: 1
                      maxItems: 32
                      type: array
                      items:
                        type: string
                        minLength: 1
                        maxLength: 63
                        x-kubernetes-validations:
                          - rule: self.matches(r'^[a-z]+(-[a-z0-9]+)+-[a-z0-9]+$')
                            message: use a zone, such as us-central1-a
                      description: Zones to spread VMs over, such as us-central1-a.
                      x-kubernetes-list-type: set
                    instanceTemplate:
                      type: string
                      minLength: 1
                      maxLength: 255
                      x-kubernetes-validations:
                        - rule: self.matches(r'^(global\/instanceTemplates\/|regions\/[a-z0-9-]+\/instanceTemplates\/)?[a-z]([-a-z0-9]*[a-z0-9])?$')
                          message: use the name of a global template, or regions/REGION/instanceTemplates/NAME
                      description: The name of a global instance template, or regions/REGION/instanceTemplates/NAME. A change applies to new VMs.
                    machineTypes:
                      minItems: 1
                      maxItems: 16
                      type: array
                      items:
                        type: string
                        minLength: 1
                        maxLength: 63
                        x-kubernetes-validations:
                          - rule: self.matches(r'^[a-z]([-a-z0-9]*[a-z0-9])?$')
                            message: use a machine type's name, such as e2-standard-2
                      description: Machine types to choose from for each launch. Left out, the template's.
                      x-kubernetes-list-type: set
                    provisioningModel:
                      default: Standard
                      description: The kind of VM.
                      type: string
                      enum:
                        - Spot
                        - Standard
                    instanceTerminationAction:
                      description: What preemption does to a Spot VM. Left out, Delete.
                      type: string
                      enum:
                        - Delete
                        - Stop
                    join:
                      default: Template
                      description: "Template: its own script joins the cluster. BootstrapToken: each VM gets a fresh kubeadm token."
                      type: string
                      enum:
                        - Template
                        - BootstrapToken
                    deletionPolicy:
                      default: Retain
                      description: What becomes of the VMs when this object is deleted.
                      type: string
                      enum:
                        - Retain
                        - Delete
                  required:
                    - project
                    - zones
                    - instanceTemplate
                  description: Creates and owns Compute Engine VMs.
                  x-kubernetes-validations:
                    - rule: "!has(self.instanceTerminationAction) || self.provisioningModel == 'Spot'"
                      message: "instanceTerminationAction is for Spot VMs only: remove it, or set provisioningModel: Spot"
                    - rule: "!has(oldSelf.project) || (has(self.project) && self.project == oldSelf.project)"
                      message: "project cannot be changed: create another NodeGroup for another group"
                autoscaling:
                  type: object
                  properties:
                    minSize:
                      default: 0
                      description: The fewest machines. On AWS the group's own minimum holds too.
                      type: integer
                      minimum: 0
                      maximum: 100000
                    maxSize:
                      type: integer
                      minimum: 0
                      maximum: 100000
                      description: The most machines. On AWS the group's own maximum holds too.
                    engine:
                      default: Builtin
                      description: Who decides the size. ClusterAutoscaler works through externalgrpc.
                      type: string
                      enum:
                        - Builtin
                        - ClusterAutoscaler
                    priority:
                      default: 0
                      description: A higher one grows first.
                      type: integer
                      minimum: -2147483648
                      maximum: 2147483647
                    spareNodes:
                      default: 0
                      description: How many nodes' worth of room to keep free.
                      type: integer
                      minimum: 0
                      maximum: 100000
                    schedules:
                      description: Times at which minSize and spareNodes are raised. The highest active value holds.
                      maxItems: 16
                      type: array
                      items:
                        type: object
                        properties:
                          start:
                            type: string
                            minLength: 1
                            maxLength: 100
                            x-kubernetes-validations:
                              - rule: self.matches(r'(?i)^\s*([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?(,([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?)*\s+([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?(,([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?)*\s+([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?(,([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?)*\s+([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/[1-9][0-9]?)?(,([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/[1-9][0-9]?)?)*\s+([*?]|([0-7]|sun|mon|tue|wed|thu|fri|sat)(-([0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/[1-9][0-9]?)?(,([*?]|([0-7]|sun|mon|tue|wed|thu|fri|sat)(-([0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/[1-9][0-9]?)?)*\s*$')
                                message: use five cron fields (minute, hour, day of month, month, day of week), such as "0 9 * * 1-4"
                            description: When it opens, as five-field cron.
                          end:
                            type: string
                            minLength: 1
                            maxLength: 100
                            x-kubernetes-validations:
                              - rule: self.matches(r'(?i)^\s*([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?(,([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?)*\s+([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?(,([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?)*\s+([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?(,([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?)*\s+([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/[1-9][0-9]?)?(,([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/[1-9][0-9]?)?)*\s+([*?]|([0-7]|sun|mon|tue|wed|thu|fri|sat)(-([0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/[1-9][0-9]?)?(,([*?]|([0-7]|sun|mon|tue|wed|thu|fri|sat)(-([0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/[1-9][0-9]?)?)*\s*$')
                                message: use five cron fields (minute, hour, day of month, month, day of week), such as "0 9 * * 1-4"
                            description: When it closes, as five-field cron.
                          timeZone:
                            default: UTC
                            description: The IANA time zone of both.
                            type: string
                            minLength: 1
                            maxLength: 64
                            x-kubernetes-validations:
                              - rule: timestamp('2026-01-01T00:00:00Z').getHours(self) >= 0
                                message: use a time zone name such as Europe/Berlin
                          minSize:
                            description: The group's minSize while it is active, up to maxSize.
                            type: integer
                            minimum: 0
                            maximum: 100000
                          spareNodes:
                            description: The group's spareNodes while it is active.
                            type: integer
                            minimum: 0
                            maximum: 100000
                        required:
                          - start
                          - end
                        x-kubernetes-validations:
                          - rule: self.start != self.end
                            message: start and end must differ
                          - rule: has(self.minSize) || has(self.spareNodes)
                            message: set minSize, spareNodes or both
                    scaleDownAfter:
                      default: 10m
                      description: How long a node must be unneeded before it is removed, such as 90s or 10m.
                      type: string
                      minLength: 1
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$')
                          message: use a duration such as 90s, 10m or 1h30m
                    scaleDownUtilizationPercent:
                      default: 50
                      description: A node may go when its CPU and memory requests are both below this share.
                      type: integer
                      minimum: 0
                      maximum: 100
                    consolidation:
                      default: Remove
                      description: Remove takes unneeded nodes away. Replace also launches cheaper machines, in any group that says Replace.
                      type: string
                      enum:
                        - Remove
                        - Replace
                    maxConcurrentDrains:
                      default: 1
                      description: How many voluntary drains may run at once. Empty, interrupted and failed nodes do not count.
                      type: integer
                      minimum: 1
                      maximum: 100000
                    nodeHints:
                      description: What a new node will have, where the cloud cannot tell.
                      type: object
                      properties:
                        labels:
                          type: object
                          additionalProperties:
                            type: string
                            maxLength: 63
                            x-kubernetes-validations:
                              - rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                                message: use letters and digits, with only - _ . between them
                          description: Labels of a new node.
                          maxProperties: 64
                          x-kubernetes-validations:
                            - rule: self.all(k, k.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?[/])?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                              message: "not a label key: use a key such as team or example.com/team"
                        taints:
                          description: Taints of a new node.
                          maxItems: 64
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                type: string
                                minLength: 1
                                maxLength: 317
                                x-kubernetes-validations:
                                  - rule: self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?[/])?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                                    message: use a key such as team or example.com/team
                                description: The taint's key.
                              value:
                                description: The taint's value.
                                type: string
                                maxLength: 63
                                x-kubernetes-validations:
                                  - rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                                    message: use letters and digits, with only - _ . between them
                              effect:
                                type: string
                                enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                description: The taint's effect.
                            required:
                              - key
                              - effect
                        resources:
                          type: object
                          additionalProperties:
                            anyOf:
                              - type: integer
                              - type: string
                            x-kubernetes-int-or-string: true
                            maxLength: 32
                            x-kubernetes-validations:
                              - rule: "type(self) == int ? self >= 0 : self.matches(r'^[0-9]{1,18}([.][0-9]{1,9})?([KMGTPE]i|[mkMGTPE])?$')"
                                message: use a quantity that is not negative, such as 2, 500m or 4Gi
                          description: "What a new node offers to pods, such as hugepages-2Mi: 1Gi or example.com/fpga: 2."
                          maxProperties: 32
                          x-kubernetes-validations:
                            - rule: self.all(k, k.matches(r'^(cpu|memory|pods|ephemeral-storage|hugepages-[0-9]+[KMG]i|[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?[/][A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)$'))
                              message: "not a resource name: use cpu, memory, pods, ephemeral-storage, hugepages-2Mi or one with a domain, such as example.com/fpga"
                  required:
                    - maxSize
                  description: Sizes the group to its pods.
                  x-kubernetes-validations:
                    - rule: self.minSize <= self.maxSize
                      message: minSize must not be above maxSize
                renewal:
                  type: object
                  properties:
                    outdated:
                      default: true
                      description: Replace machines that were made from another template version than the group's.
                      type: boolean
                    maxAge:
                      description: Replace nodes that are older than this, such as 720h. Left out, there is no limit.
                      type: string
                      minLength: 1
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$')
                          message: use a duration such as 90s, 10m or 1h30m
                    unhealthyAfter:
                      description: Replace a node once a node-problem-detector or EKS health condition has held this long. Left out, none is.
                      type: string
                      minLength: 1
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$')
                          message: use a duration such as 90s, 10m or 1h30m
                    maxSurge:
                      default: 1
                      description: "How many nodes are replaced at once: a number, or a share such as 25%. May pass maxSize, never the cloud group's."
                      anyOf:
                        - type: integer
                        - type: string
                      x-kubernetes-int-or-string: true
                      maxLength: 4
                      x-kubernetes-validations:
                        - rule: "type(self) == string ? self.matches('^(100|[1-9][0-9]?)%$') : self >= 1"
                          message: use a number from 1, or a share from "1%" to "100%"
                    soak:
                      default: 5m
                      description: How long the first machine of a new template version must be healthy before the roll goes on.
                      type: string
                      minLength: 1
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: self.matches(r'^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$')
                          message: use a duration such as 90s, 10m or 1h30m
                  description: Replaces outdated, old and unhealthy nodes, launch first. Needs replicas or the Builtin engine.
                disruption:
                  type: object
                  properties:
                    startBeforeEvict:
                      default: false
                      description: Start a Deployment's new pod before its last Ready one is evicted by choice. Needs the right to patch pods.
                      type: boolean
                    windows:
                      description: Voluntary drains of nodes with pods start only inside one of these. Left out, at any time.
                      maxItems: 16
                      type: array
                      items:
                        type: object
                        properties:
                          start:
                            type: string
                            minLength: 1
                            maxLength: 100
                            x-kubernetes-validations:
                              - rule: self.matches(r'(?i)^\s*([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?(,([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?)*\s+([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?(,([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?)*\s+([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?(,([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?)*\s+([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/[1-9][0-9]?)?(,([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/[1-9][0-9]?)?)*\s+([*?]|([0-7]|sun|mon|tue|wed|thu|fri|sat)(-([0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/[1-9][0-9]?)?(,([*?]|([0-7]|sun|mon|tue|wed|thu|fri|sat)(-([0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/[1-9][0-9]?)?)*\s*$')
                                message: use five cron fields (minute, hour, day of month, month, day of week), such as "0 9 * * 1-4"
                            description: When it opens, as five-field cron.
                          end:
                            type: string
                            minLength: 1
                            maxLength: 100
                            x-kubernetes-validations:
                              - rule: self.matches(r'(?i)^\s*([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?(,([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?)*\s+([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?(,([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?)*\s+([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?(,([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?)*\s+([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/[1-9][0-9]?)?(,([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/[1-9][0-9]?)?)*\s+([*?]|([0-7]|sun|mon|tue|wed|thu|fri|sat)(-([0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/[1-9][0-9]?)?(,([*?]|([0-7]|sun|mon|tue|wed|thu|fri|sat)(-([0-7]|sun|mon|tue|wed|thu|fri|sat))?)(/[1-9][0-9]?)?)*\s*$')
                                message: use five cron fields (minute, hour, day of month, month, day of week), such as "0 9 * * 1-4"
                            description: When it closes, as five-field cron.
                          timeZone:
                            default: UTC
                            description: The IANA time zone of both.
                            type: string
                            minLength: 1
                            maxLength: 64
                            x-kubernetes-validations:
                              - rule: timestamp('2026-01-01T00:00:00Z').getHours(self) >= 0
                                message: use a time zone name such as Europe/Berlin
                        required:
                          - start
                          - end
                        x-kubernetes-validations:
                          - rule: self.start != self.end
                            message: start and end must differ
                    paused:
                      default: false
                      description: Stop every voluntary drain and removal. Scale-up and interruptions go on.
                      type: boolean
                  description: When and how nodes are drained by choice.
                replicas:
                  description: A fixed size. With neither this nor autoscaling, nodetide does not size the group.
                  type: integer
                  minimum: 0
                  maximum: 100000
                paused:
                  default: false
                  description: Start no change to the cloud group, and keep reporting on it.
                  type: boolean
              x-kubernetes-validations:
                - rule: has(self.aws) != has(self.gcp)
                  message: set exactly one of aws and gcp
                - rule: has(self.aws) == has(oldSelf.aws)
                  message: "the cloud cannot be changed: create another NodeGroup for another group"
                - rule: "!(has(self.replicas) && has(self.autoscaling))"
                  message: set replicas or autoscaling, not both
                - rule: "!has(self.renewal) || has(self.replicas) || (has(self.autoscaling) && self.autoscaling.engine == 'Builtin')"
                  message: renewal needs replicas, or autoscaling with the Builtin engine
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                  description: The generation that this status describes.
                replicas:
                  type: integer
                  description: Machines in service or on their way.
                targetSize:
                  type: integer
                  description: The size that the group is heading for.
                hourlyCost:
                  type: string
                  description: US dollars an hour for the running machines, at list prices or those of --prices. Absent where a price is unknown.
                outdated:
                  type: integer
                  description: Machines in service that were made from another template version than the group's.
                warming:
                  type: integer
                  description: Machines in phase Warming.
                warm:
                  type: integer
                  description: Machines in phase Warm.
                launching:
                  type: integer
                  description: Machines in phase Launching.
                joining:
                  type: integer
                  description: Machines in phase Joining.
                ready:
                  type: integer
                  description: Machines in phase Ready.
                draining:
                  type: integer
                  description: Machines in phase Draining.
                failed:
                  type: integer
                  description: Machines in phase Failed.
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                        description: What the condition is about, such as Ready.
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                        description: Whether it holds.
                      reason:
                        type: string
                        description: The cause in one stable word, for programs.
                      message:
                        type: string
                        description: The cause and the fix, for people.
                      lastTransitionTime:
                        type: string
                        description: When its status last changed.
                        format: date-time
                      observedGeneration:
                        description: The generation that it was judged from.
                        type: integer
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                  description: Ready is false when another is, unless that one only warns. Messages name the cause and the fix.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
              description: Also holds the controller's ledger.
              x-kubernetes-preserve-unknown-fields: true
          required:
            - spec
          description: A group of machines that nodetide keeps in step with their Nodes.
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63 && !self.metadata.name.contains('.')
              message: "metadata.name becomes a label value: use at most 63 characters and no dots"
