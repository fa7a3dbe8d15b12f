{{- if and .Values.agent.enabled .Values.admissionPolicy.enabled }}
{{- $who := list $ "agent" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "nodetide.clusterMetadata" $who | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
  matchConditions:
    {{- include "nodetide.isCaller" $who | nindent 4 }}
  variables:
    # The API server takes this from the pod that the token is bound to.
    - name: ownNode
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: isNode
      expression: request.resource.resource == 'nodes'
    {{- include "nodetide.changedLabels" . | nindent 4 }}
  validations:
    - expression: size(variables.ownNode) == 1
      message: nodetide's agent needs a token that is bound to a node, as a pod's is
      reason: Forbidden
    - expression: "!variables.isNode || request.name in variables.ownNode"
      message: nodetide's agent may change only its own Node
      reason: Forbidden
    - expression: variables.isNode || dyn(oldObject).spec.?nodeName.orValue('') in variables.ownNode
      message: nodetide's agent may delete only the pods of its own node
      reason: Forbidden
    # Sensitive pods are placed by these labels, because a node cannot give them to itself.
    - expression: >-
        !variables.isNode ||
        !variables.changedLabels.exists(key, key.matches('(^|[.])node-(restriction|role)[.]kubernetes[.]io/'))
      message: nodetide's agent may not change node-restriction or node-role labels
      reason: Forbidden
    {{- if eq .Values.agent.mode "label" }}
    - expression: "!variables.isNode || object.spec == oldObject.spec"
      message: nodetide's agent is installed to label, and may not taint or cordon
      reason: Forbidden
    {{- end }}
{{ include "nodetide.policyBinding" (append $who (include "nodetide.name" $who)) }}
{{- end }}
