{{- /* Values that are each valid, and cannot work together. */}}
{{- $agent := .Values.agent }}
{{- $controller := .Values.controller }}
{{- $grpc := $controller.externalgrpc }}

{{- if not (or $agent.enabled $controller.enabled) }}
{{- fail "Nothing would be installed. Set agent.enabled or controller.enabled." }}
{{- end }}
{{- if and .Values.webhook.url .Values.webhook.urlSecret.name }}
{{- fail "Set webhook.url or webhook.urlSecret.name, not both." }}
{{- end }}

{{- if $agent.enabled }}
{{- if and (eq $agent.mode "mark") (not (and $controller.enabled $controller.finishDrains)) }}
{{- fail "With agent.mode=mark nothing would drain. Set controller.enabled and controller.finishDrains, or use agent.mode=drain." }}
{{- end }}
{{- if and (eq $agent.mode "label") (not $agent.labels) }}
{{- fail "With agent.mode=label and agent.labels=false the agent would do nothing. Set agent.enabled=false." }}
{{- end }}
{{- if and (eq $agent.mode "label") $agent.completeLifecycleHook }}
{{- fail "agent.completeLifecycleHook needs a drain. Set agent.mode to drain or mark." }}
{{- end }}
{{- if and $controller.enabled (eq (include "nodetide.serviceAccountName" (list $ "agent")) (include "nodetide.serviceAccountName" (list $ "controller"))) }}
{{- fail "Every node would hold the controller's rights. Give agent.serviceAccount.name and controller.serviceAccount.name different values." }}
{{- end }}
{{- end }}

{{- if $controller.enabled }}
{{- if hasSuffix ".fifo" $controller.queueUrl }}
{{- fail "controller.queueUrl is a FIFO queue, where one drain holds back later notices. Use a standard queue." }}
{{- end }}
{{- if and (eq $controller.nodeGroups "none") (or $controller.autoDiscovery $controller.defaultTags) }}
{{- fail "controller.autoDiscovery and controller.defaultTags need NodeGroups. Set controller.nodeGroups to all or tags." }}
{{- end }}
{{- if and (ne $controller.nodeGroups "all") (or $grpc.enabled $controller.bootstrapTokens) }}
{{- fail "controller.externalgrpc and controller.bootstrapTokens are for groups that nodetide sizes. Set controller.nodeGroups=all." }}
{{- end }}
{{- if and (ne $controller.nodeGroups "all") $controller.startBeforeEvict }}
{{- fail "controller.startBeforeEvict is for groups that nodetide sizes. Set controller.nodeGroups=all." }}
{{- end }}
{{- if and $grpc.enabled (eq (empty $grpc.tlsSecret) (not $grpc.insecure)) }}
{{- fail "Set either controller.externalgrpc.tlsSecret, or controller.externalgrpc.insecure=true to let whoever reaches the port remove nodes." }}
{{- end }}
{{- else if or $controller.queueUrl $controller.autoDiscovery $controller.defaultTags $grpc.enabled $controller.clusterApi.enabled }}
{{- fail "The queue, discovery, default tags, externalgrpc and Cluster API are the controller's. Set controller.enabled=true, or leave them unset." }}
{{- end }}
