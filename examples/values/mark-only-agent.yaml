# No node holds any right over pods: the agent marks its Node, and the controller drains it.
agent:
  mode: mark
