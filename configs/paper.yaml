# Close to the method of "Mask Selection and Propagation for Unsupervised Video Object
# Segmentation", less its offline third stage.
keyframes:
  every: 1
  max_detections: 10
masks:
  selection: net
  flow_tolerance: 0
  search_gap: 0
tracks:
  association: mask-iou
  min_iou: 0.5
  max_objects: 20
  keep_score: 0.1
  start_score: 0.1
  sure_score: 0.1
