"""Held-out predictions of a boosted model: run_boosting.py (ebm | histogram) FRAME.csv OUT.csv"""

import sys
import time

import pandas as pd


def estimator(kind: str, has_classes: bool) -> object:
    if kind == "ebm":
        from interpret import glassbox

        kinds = glassbox.ExplainableBoostingRegressor, glassbox.ExplainableBoostingClassifier
        return kinds[has_classes](n_jobs=-1)
    from sklearn import ensemble

    kinds = ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier
    return kinds[has_classes](
        learning_rate=0.05, max_iter=2000, early_stopping=True, random_state=0
    )


def main(kind: str, source: str, target: str) -> None:
    data = pd.read_csv(source, keep_default_na=False, na_values=[""])
    y, fold = data.pop("y"), data.pop("fold")
    data = data.astype(dict.fromkeys(data.select_dtypes(exclude="number"), "category"))
    found = pd.DataFrame(0.0, data.index, ["prediction", "seconds"])
    for k in sorted(set(fold)):
        model, start = estimator(kind, y.nunique() == 2), time.perf_counter()
        model.fit(data[fold != k], y[fold != k])
        found.loc[fold == k, "seconds"], test = time.perf_counter() - start, data[fold == k]
        predicted = model.predict_proba(test)[:, 1] if y.nunique() == 2 else model.predict(test)
        found.loc[fold == k, "prediction"] = predicted
    found.to_csv(target, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
