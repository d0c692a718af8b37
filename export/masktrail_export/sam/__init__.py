"""SAM 2.1 as four graphs. The layers and their names are those of transformers' Sam2VideoModel."""
