"""The rule that selects among interpretations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xplain_cli.exceptions import AmbiguityError
from xplain_cli.io.resolution.interpretations import (
    Evidence,
    Interpretation,
    select_interpretation,
)


@given(
    st.lists(st.sampled_from([1.0, 2.0, None]), min_size=1, max_size=4),
    st.sets(st.integers(0, 3)),
)
def test_interpretation_is_selected_only_if_supported_interpretations_agree(predictions, supported):
    interpretations = [
        Interpretation(
            index, str(index), f"--flag {index}", None if value is None else np.array([value])
        )
        for index, value in enumerate(predictions)
    ]
    evidence = [
        Evidence.from_predicate("fact", lambda interpretation: interpretation.value in supported)
    ]
    working = [index for index, value in enumerate(predictions) if value is not None] or [0]
    remaining = [index for index in working if index in supported] or working
    if len({predictions[index] for index in remaining}) > 1:
        hint = ", or ".join(f"--flag {index}" for index in remaining)
        with pytest.raises(AmbiguityError, match=f"Which. Pass {hint}.$"):
            select_interpretation("subject", "Which?", interpretations, evidence)
    else:
        selected, resolution = select_interpretation("subject", "Which?", interpretations, evidence)
        assert predictions[selected] == predictions[remaining[0]]
        assert resolution.value == str(selected)
