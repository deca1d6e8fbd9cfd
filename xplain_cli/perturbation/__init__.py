"""Predict rows with some of their features replaced.

`predictor` selects among `generic` (call the model), `affine` (update the first layer), `trees`
(retraverse the affected subtrees) and `composite` (do so for each ensemble in a meta-estimator).
`sparse` serves variants that each change different features. `masked` and `cycles` serve the
mixtures of two rows that Shapley sampling needs. `batches` predicts rows that share no original.
"""
