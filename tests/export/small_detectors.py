"""Small, randomly initialised detectors of each family, lively enough to depend on the image."""

import torch
import transformers
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import BackboneWithFPN

from masktrail_export.detectors.agreement import trial_frames

NAMES = {0: "N/A", 1: "cat", 2: "dog", 3: "N/A", 4: "bird"}
LABELS = {"id2label": NAMES, "label2id": {name: index for index, name in NAMES.items()}}
DECODER = {"d_model": 32, "decoder_layers": 1, "decoder_ffn_dim": 32, "num_queries": 12, **LABELS}
HYBRID = {
    **DECODER,
    "encoder_hidden_dim": 32,
    "encoder_in_channels": [16],
    "feat_strides": [8],
    "encoder_ffn_dim": 32,
    "encoder_attention_heads": 2,
    "encode_proj_layers": [0],
    "decoder_in_channels": [32],
    "decoder_attention_heads": 2,
    "num_feature_levels": 1,
}
STRETCHED = {"size": {"height": 96, "width": 128}}


def enlivened(model, processor=None):
    """The libraries' own initialisation gives nearly the same output for every image and query.

    So each layer is drawn anew, and then centred and scaled on what it gives for a real frame.
    """
    torch.manual_seed(0)
    pending, names = set(), {module: name for name, module in model.named_modules()}

    def standardise(layer, inputs, output):
        if layer not in pending:
            return None
        pending.remove(layer)
        values = output if isinstance(layer, nn.Linear) else output.movedim(1, -1)
        mean = values.flatten(0, -2).mean(dim=0) * (layer.bias is not None)
        # Sharp attention sets the queries apart, and spread logits give sure objects.
        sharp = names[layer].endswith(("q_proj", "k_proj")) or len(mean) == len(NAMES)
        wanted = 5 if names[layer] == "class_labels_classifier" else 2 if sharp else 0.5
        scale = wanted / (values - mean).std().clamp(min=0.05)
        layer.weight *= scale
        if layer.bias is not None:
            layer.bias.copy_((layer.bias - mean) * scale)
            if len(mean) in (len(NAMES), len(NAMES) + 1):
                layer.bias[[1, 2, 4]] += wanted  # most objects should be of a class with a name
        return layer.forward(*inputs)

    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            nn.init.normal_(module.weight, std=module.weight[0].numel() ** -0.5)
            pending.add(module)
        if isinstance(module, nn.Embedding):
            nn.init.normal_(module.weight, std=2)
    hooks = [layer.register_forward_hook(standardise) for layer in pending]
    frame = torch.from_numpy(trial_frames()[0]).permute(2, 0, 1).flip(0)
    with torch.no_grad():
        model.eval()(
            processor(frame, return_tensors="pt").pixel_values if processor else [frame / 255]
        )
    for hook in hooks:
        hook.remove()
    return model, processor


def detr(**processing):
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic", out_indices=[2]
    )
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    config = transformers.DetrConfig(
        backbone_config=backbone, encoder_layers=1, encoder_ffn_dim=32, **heads, **DECODER
    )
    processing = processing or {"size": {"shortest_edge": 96, "longest_edge": 150}}
    processor = transformers.DetrImageProcessor(**processing)
    return enlivened(transformers.DetrForObjectDetection(config), processor)


def padded_detr():
    size = {"max_height": 128, "max_width": 128}
    return detr(size=size, pad_size={"height": 128, "width": 128})


def rt_detr():
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic", out_indices=[2]
    )
    config = transformers.RTDetrConfig(backbone_config=backbone, **HYBRID)
    processor = transformers.RTDetrImageProcessor(**STRETCHED)
    return enlivened(transformers.RTDetrForObjectDetection(config), processor)


def d_fine():
    backbone = transformers.HGNetV2Config(
        stem_channels=[3, 8, 8],
        depths=[1, 1],
        hidden_sizes=[8, 16],
        stage_in_channels=[8, 8],
        stage_mid_channels=[8, 8],
        stage_out_channels=[8, 16],
        stage_num_blocks=[1, 1],
        stage_downsample=[False, True],
        stage_light_block=[False, True],
        stage_kernel_size=[3, 3],
        stage_numb_of_layers=[1, 1],
        out_indices=[2],
    )
    config = transformers.DFineConfig(backbone_config=backbone, **HYBRID | {"decoder_layers": 2})
    processor = transformers.RTDetrImageProcessor(**STRETCHED)
    return enlivened(transformers.DFineForObjectDetection(config), processor)


def rf_detr(kind=None):
    backbone = transformers.RfDetrDinov2Config(
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        mlp_ratio=1,
        patch_size=16,
        image_size=64,  # so that its position codes are resized, as the larger models' are
        num_windows=2,
        out_indices=[2],
    )
    heads = {"decoder_self_attention_heads": 2, "decoder_cross_attention_heads": 2}
    config = transformers.RfDetrConfig(
        backbone_config=backbone, c2f_num_blocks=1, group_detr=2, **heads, **DECODER
    )
    processor = transformers.RfDetrImageProcessor(size={"height": 96, "width": 96})
    return enlivened((kind or transformers.RfDetrForObjectDetection)(config), processor)


def rf_detr_with_masks():
    return rf_detr(transformers.RfDetrForInstanceSegmentation)


def mask_rcnn():
    """Its anchors and its canonical box are small too, so that every level is sampled."""
    stages = {f"layer{index}": nn.Conv2d(8, 8, 3, 2, 1) for index in range(4)}
    body = nn.Sequential()
    body.add_module("stem", nn.Conv2d(3, 8, 3, 2, 1))
    for name, stage in stages.items():
        body.add_module(name, stage)
    levels = {name: str(index) for index, name in enumerate(stages)}
    model = detection.MaskRCNN(
        BackboneWithFPN(body, levels, [8] * 4, 8),
        min_size=150,
        max_size=230,
        rpn_head=detection.rpn.RPNHead(8, 3, conv_depth=2),
        rpn_pre_nms_top_n_test=100,
        rpn_post_nms_top_n_test=300,
        box_head=detection.faster_rcnn.TwoMLPHead(8 * 7 * 7, 32),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(32, 5),
        box_detections_per_img=30,
        mask_head=nn.Conv2d(8, 8, 3, padding=1),
        mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(8, 8, 5),
    )
    model.roi_heads.box_roi_pool.canonical_scale = model.roi_heads.mask_roi_pool.canonical_scale = (
        64
    )
    return enlivened(model)[0]
