"""masktrail settings."""

import json
from typing import Annotated

import yaml
from typer import Option, echo

from masktrail.commands import options
from masktrail.config import Config, load_config, parse_overrides
from masktrail.errors import InputError
from masktrail.schema import settings_schema, settings_tables
from masktrail.sources.live.secrets import redact, redact_url

_INTRODUCTION = """\
# Settings

Later ones win: the defaults, `--config PRESET|FILE.yaml`, `--set KEY=VALUE`, then `--classes`,
`--detector` and `--backend`. In Python they are `config=` and `settings={KEY: VALUE}`. A file names
only what it changes; `null` stands for none. An unknown key is refused, with the nearest known one.

```yaml
classes: [person, car]
tracks:
  lost_for: 10    # the same as --set tracks.lost_for=10
```

| command | prints |
|---|---|
| `masktrail settings --config paper --set threads=1` | the settings in force, as a settings file |
| `masktrail settings --schema` | their JSON schema |
| `masktrail settings --explain` | this page, which is made from the schema |

Printed settings leave out the logins and tokens of cameras' addresses. For completion and checks in
an editor, save the schema, and start a settings file with
`# yaml-language-server: $schema=masktrail.schema.json`. The schema knows the nested form of a file,
and not its dotted keys or other short forms.
"""


def settings(
    config: options.ConfigOption = "default",
    overrides: options.SetOption = None,
    detector: options.DetectorOption = None,
    classes: options.ClassesOption = None,
    backend: options.BackendOption = None,
    schema: Annotated[bool, Option("--schema", help="Print their JSON schema instead.")] = False,
    explain: Annotated[bool, Option("--explain", help="Print what each means instead.")] = False,
) -> None:
    """Print the settings in force as YAML, without passwords."""
    given = parse_overrides(overrides or [])
    chosen = load_config(config, given, classes=classes, detector=detector, backend=backend)
    if schema and explain:
        raise InputError("give either --schema or --explain")
    if schema:
        echo(json.dumps(settings_schema(), indent=2))
    elif explain:
        echo(f"{_INTRODUCTION}\n{settings_tables()}")
    else:
        echo(
            yaml.safe_dump(_without_secrets(chosen), sort_keys=False, allow_unicode=True), nl=False
        )


def _without_secrets(config: Config) -> dict[str, object]:
    # A camera's own feed settings count only where they are given, so no default is filled in.
    cameras = [
        camera.model_dump(mode="json", exclude_unset=True)
        | {"source": _shown(camera.source.get_secret_value())}
        for camera in config.cameras
    ]
    return config.model_dump(mode="json") | {"cameras": cameras}


def _shown(source: str) -> str:
    return redact_url(source) if "://" in source else redact(source)
