# SAM 2.1 makes the masks, from boxes and from memory. docs/accurate.md has its scores and costs.
propagator:
  name: sam
masks:
  selection: propagated
  flow_tolerance: 0
  memory_confidence: 0.5
tracks:
  max_objects: 64
