"""How mmdetection and detectron2 name the weights of blocks that several systems share."""

from amodal.models.checkpoints import Renames

MMDETECTION: Renames = (
    (r"^trunk\.", ""),
    (r"^neck\.laterals\.(\d)", r"neck.lateral_convs.\1.conv"),
    (r"^neck\.outputs\.(\d)", r"neck.fpn_convs.\1.conv"),
    (r"^rpn\.conv", "rpn_head.rpn_conv"),
    (r"^rpn\.objectness", "rpn_head.rpn_cls"),
    (r"^rpn\.deltas", "rpn_head.rpn_reg"),
    (r"\.offsets\.", ".conv_offset."),
    (r"(bbox_head.*)\.hidden\.", r"\1.shared_fcs."),
    (r"(bbox_head.*)\.classes\.", r"\1.fc_cls."),
    (r"(bbox_head.*)\.deltas\.", r"\1.fc_reg."),
    (r"\.predictor\.", ".conv_logits."),
)

_RESNET: Renames = (
    (r"^backbone\.(conv|bn)1", r"backbone.stem.\g<1>1"),
    *((rf"^backbone\.layer{n}", f"backbone.res{n + 1}") for n in range(1, 5)),
    (r"^(backbone\.(?:stem|res).*)\.bn(\d)", r"\1.conv\2.norm"),
    (r"\.downsample\.0", ".shortcut"),
    (r"\.downsample\.1", ".shortcut.norm"),
    (r"\.offsets\.", "_offset."),
)

FCOS: Renames = (
    *((rf"_tower\.{n}\.conv", f"_tower.{3 * n}") for n in range(4)),
    *((rf"_tower\.{n}\.norm", f"_tower.{3 * n + 1}") for n in range(4)),
    (r"\.class_tower\.", ".cls_tower."),
    (r"\.box_tower\.", ".bbox_tower."),
    (r"fcos\.classes", "fcos.cls_logits"),
    (r"fcos\.distances", "fcos.bbox_pred"),
    (r"fcos\.centreness", "fcos.ctrness"),
    (r"(fcos\.scales\.\d)", r"\1.scale"),
    (r"^trunk\.fcos\.", "proposal_generator.fcos_head."),
)


def detectron2(first_level: int) -> Renames:
    return (
        (r"^trunk\.", ""),
        *_RESNET,
        (r"^backbone\.", "backbone.bottom_up."),
        *((rf"^neck\.laterals\.{n}", f"backbone.fpn_lateral{n + first_level}") for n in range(4)),
        *((rf"^neck\.outputs\.{n}", f"backbone.fpn_output{n + first_level}") for n in range(4)),
        *((rf"^neck\.extra\.{n}", f"backbone.top_block.p{n + 6}") for n in range(2)),
        *((rf"mask_head\.convs\.{n}\.conv", f"mask_head.mask_fcn{n + 1}") for n in range(4)),
        (r"mask_head\.upsample", "mask_head.deconv"),
    )
