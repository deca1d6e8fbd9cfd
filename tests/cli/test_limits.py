"""Every integer option has a stated maximum, which is enforced before any file is read."""

import pytest

from xplain_cli.api.commands import COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_integer_options_above_their_maximum_are_rejected(xplain, command):
    for spec in COMMANDS[command].option_specs.values():
        if spec.value_type is int:
            arguments = ["absent.pkl", "absent.csv", spec.flag, spec.field.metadata["max"] + 1]
            assert spec.flag in xplain.get_error(command, *arguments)
