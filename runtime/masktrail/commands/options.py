"""Options that several commands share."""

from typing import Annotated

from typer import Option

ConfigOption = Annotated[
    str, Option("--config", metavar="PRESET|FILE.yaml", help="A preset, or a settings file.")
]
SetOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="One setting, such as precision=fp32. Repeatable."),
]
DetectorOption = Annotated[
    str | None,
    Option(
        "--detector",
        metavar="NAME|FILE|none",
        help="detr, hf:ORG/MODEL, a model folder, a YOLO file, Mask R-CNN's safetensors, or none.",
    ),
]
ClassesOption = Annotated[
    str | None, Option("--classes", metavar="A,B", help="Track only these, such as person,car.")
]
BackendOption = Annotated[
    str | None,
    Option("--backend", metavar="auto|cpu|cuda|tensorrt", help="What runs the networks."),
]
MaxFramesOption = Annotated[
    int | None, Option("--max-frames", min=1, metavar="N", help="Stop each source after N frames.")
]
