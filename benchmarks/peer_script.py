"""The shortest scripts that do a command's job with a peer: `peer_script.py JOB MODEL DATA OUT`.

A job whose name ends in `+plots` also draws the figures that xplain draws by default.
"""

import json
import sys

import joblib
import pandas as pd

job, model_path, data_path, out = sys.argv[1:]
job, _, plots = job.partition("+")
model, X = joblib.load(model_path), pd.read_csv(data_path)
y = X.pop("target")


def save_figure(name):
    import matplotlib.pyplot as plt

    plt.savefig(f"{out}/{name}.png", dpi=120, bbox_inches="tight")
    plt.close("all")


if job == "woodelf":
    from woodelf import WoodelfExplainer

    result = WoodelfExplainer(model).shap_values(X, verbose=False).tolist()

if job == "shap":
    import shap

    explanation = shap.TreeExplainer(model)(X[:5])
    result = explanation.values.tolist()
    if plots:
        for draw in (shap.plots.bar, shap.plots.beeswarm):
            draw(explanation, show=False)
            save_figure(draw.__name__)
        shap.plots.scatter(explanation[:, 0], color=explanation[:, 1], show=False)
        save_figure("dependence")
        for row in range(3):
            shap.plots.waterfall(explanation[row], show=False)
            save_figure(f"waterfall{row}")
            shap.plots.force(explanation[row], matplotlib=True, show=False)
            save_figure(f"force{row}")

if job == "lime":
    from lime.lime_tabular import LimeTabularExplainer

    rows = X.fillna(X.median()).to_numpy()
    explainer = LimeTabularExplainer(rows, feature_names=list(X))
    explanation = [explainer.explain_instance(row, model.predict_proba) for row in rows[:5]]
    result = [entry.as_list() for entry in explanation]
    for row, entry in enumerate(explanation[:3] if plots else []):
        entry.as_pyplot_figure()
        save_figure(f"lime{row}")

if job == "importance":
    from sklearn.inspection import permutation_importance

    explanation = permutation_importance(model, X, y, scoring="neg_log_loss", random_state=0)
    result = explanation.importances.tolist()
    if plots:
        pd.Series(explanation.importances_mean, X.columns).plot.barh(
            xerr=explanation.importances_std
        )
        save_figure("importance")

if job == "effects":
    from sklearn.inspection import PartialDependenceDisplay, partial_dependence

    X, names = X.astype(float), ["hour", "distance"]
    if plots:
        display = PartialDependenceDisplay.from_estimator(model, X, names, grid_resolution=20)
        curves = display.pd_results
        save_figure("effects")
    else:
        curves = [partial_dependence(model, X, [name], grid_resolution=20) for name in names]
    result = [curve.average.tolist() for curve in curves]

if job == "reasons":
    import shap

    refused = X[model.predict(X) == 1][:5]
    values = shap.TreeExplainer(model, X)(refused).values
    top = [list(X.columns[(-row).argsort()[:4]]) for row in values]
    result = [
        {name: (X[name] < row[name]).mean() for name in names}
        for (_, row), names in zip(refused.iterrows(), top, strict=True)
    ]
    if plots:
        pd.Series(top).explode().value_counts().plot.barh()
        save_figure("reasons")
        for row, names in enumerate(top[:3]):
            X[names].hist()
            save_figure(f"reasons{row}")

if job == "surrogate":
    from sklearn.tree import DecisionTreeRegressor, export_text, plot_tree

    probabilities = model.predict_proba(X)[:, 1]
    tree = DecisionTreeRegressor(max_depth=4, min_samples_leaf=2).fit(X[50:], probabilities[50:])
    result = [export_text(tree), tree.score(X[:50], probabilities[:50])]
    if plots:
        plot_tree(tree, feature_names=list(X), filled=True)
        save_figure("tree")
        both = pd.DataFrame(
            {"model": probabilities, "tree": tree.predict(X), "leaf": tree.apply(X)}
        )
        both.boxplot("model", by="leaf")
        save_figure("leaves")
        both.plot.scatter("model", "tree")
        save_figure("fidelity")

if job == "similar":
    from sklearn.neighbors import NearestNeighbors

    scaled, decisions = ((X - X.min()) / (X.max() - X.min())).fillna(0), model.predict(X)
    sides = [scaled[decisions == label] for label in (0, 1)]
    searches = [NearestNeighbors(n_neighbors=3, metric="manhattan").fit(side) for side in sides]
    result = [search.kneighbors(scaled[:5])[1].tolist() for search in searches]
    for row, nearest in enumerate(result[0][:4] if plots else []):
        (sides[0].iloc[nearest] - scaled.iloc[row]).abs().mean().plot.barh()
        save_figure(f"similar{row}")

with open(f"{out}/result.json", "w") as stream:  # noqa: PTH123
    json.dump(result, stream)
