"""A comparison of perturbation predictors with the model's own predictions."""

import numpy as np

from xplain_cli.perturbation.predictor import select_perturbation_predictor

LARGE_VARIANT_COUNT = 10**9


def build_variants(rows, columns, replacement_rows, replacement_indices):
    variants = np.tile(rows, (len(replacement_indices), 1, 1))
    variants[..., columns] = replacement_rows[replacement_indices][..., columns]
    return variants.reshape(-1, rows.shape[1])


def assert_predictor_matches_model(model, data):
    rows, replacement_rows = data.rows.feature_matrix[:30], data.rows.feature_matrix[30:100]
    replacement_indices = np.random.default_rng(0).integers(
        len(replacement_rows), size=(2, len(rows))
    )
    grid_indices = np.repeat(np.arange(len(replacement_rows))[:, None], len(rows), axis=1)
    for columns in ([1], [0, 2], [3]):
        expected = model.predict(
            build_variants(
                rows, columns, replacement_rows, np.vstack([replacement_indices, grid_indices])
            )
        )
        for variants in (1, LARGE_VARIANT_COUNT):
            perturbation_predictor = select_perturbation_predictor(model, len(rows), variants)
            prepared_rows = perturbation_predictor.prepare_rows(rows)
            encoded = perturbation_predictor.encode(replacement_rows)
            actual = np.vstack(
                [
                    prepared_rows.predict_replacements(columns, encoded, replacement_indices),
                    prepared_rows.predict_grid(columns, encoded),
                ]
            )
            np.testing.assert_allclose(
                actual.reshape(expected.shape), expected, atol=2e-5, rtol=2e-5
            )
            subset = prepared_rows.select_rows(np.array([7, 2]))
            np.testing.assert_allclose(
                subset.predict_grid(columns, encoded), actual[2:, [7, 2]], atol=2e-5, rtol=2e-5
            )
