# Much as the accurate preset, with Apache-2.0 weights alone: those of DETR and SAM 2.1.
propagator:
  name: sam
detector:
  int8: false  # DETR's INT8 ranges were found on non-commercial data
masks:
  selection: area
  flow_tolerance: 0
  memory_confidence: 0.5
tracks:
  association: iou
  max_objects: 64
