"""YAML that users wrote."""

import logging
from collections import Counter

import yaml

from masktrail.errors import InputError
from masktrail.limits import MAX_SETTINGS_VALUES
from masktrail.sources.live.secrets import redact

logger = logging.getLogger(__name__)


def parse_yaml(text: str | bytes, origin: str) -> object:
    try:
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _inspect(root, origin)
        return loader.construct_document(root)
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"{origin} is nested too deeply") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{origin} is not valid YAML: line {line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{origin} is not valid YAML: {str(error).splitlines()[0]}") from None


def _inspect(root: yaml.Node, origin: str) -> None:
    """A few lines of aliases can stand for billions of values, and a repeated key hides one."""
    nodes, repeated = [root], set()
    for node in nodes:  # it grows meanwhile
        if isinstance(node, yaml.MappingNode):
            keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
            repeated |= {key for key, count in keys.items() if count > 1 and key != "<<"}
            nodes.extend(part for pair in node.value for part in pair)
        elif isinstance(node, yaml.SequenceNode):
            nodes.extend(node.value)
        if len(nodes) > MAX_SETTINGS_VALUES:
            raise InputError(
                f"{origin} has more than {MAX_SETTINGS_VALUES:,} values, counting its aliases"
            )
    for key in sorted(repeated):
        logger.warning("%s has %r more than once: only the last counts", origin, redact(key))
