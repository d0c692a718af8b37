# SAM 2.1 makes the masks, from boxes and from memory. docs/accurate.md has its scores and costs.
propagator:
  name: sam
keyframes:
  every: 2  # beside an image pass, the detector costs little
masks:
  selection: propagated
  flow_tolerance: 0
  memory_confidence: 0.5
tracks:
  max_objects: 64
