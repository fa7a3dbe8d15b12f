# No node holds any right over pods, whatever else is set: the agent marks its Node, and the controller drains it.
agent:
  mode: mark
