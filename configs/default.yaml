# The fast path. It overrides nothing: each default is written once, beside its setting in the code.
#
# A settings file names only what it changes:
#
#   classes: [person, car]
#   precision: fp32
#   detector:
#     name: yolov8n.onnx
#   tracks:
#     lost_for: 10
