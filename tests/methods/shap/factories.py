"""Insurance policies with an exposure column, an offset column and claim counts."""

import numpy as np
import pandas as pd


def make_policies(row_count=300):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(row_count, 2)).round(2), columns=["a", "b"])
    frame["years"] = generator.choice([0.5, 2.0, 4.0, 9.0], row_count)
    frame["shift"] = generator.normal(size=row_count).round(2)
    frame["claims"] = generator.poisson(frame.years * np.exp(frame.a * (frame.b > 0) - 1))
    return frame


POLICIES = make_policies()
