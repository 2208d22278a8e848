"""Table 2 and Figures 1 to 3 of "On coding effects in regularized categorical regression".

The 16 biopsies with a missing score are left out. The paper does not say how it treats them, and
its Table 2 differs from this one in the last digits.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

import formpen
from formpen.datasets import wisconsin

MODELS = {
    "backward differences + coop": ("bdiff(., levels=1:10)", "coop"),
    "no reference + group": ("dummy(., levels=1:10, ref=none)", "group"),
    "no reference + lasso": ("dummy(., levels=1:10, ref=none)", "lasso"),
    "first as reference + group": ("dummy(., levels=1:10, ref=first)", "group"),
    "first as reference + lasso": ("dummy(., levels=1:10, ref=first)", "lasso"),
}
PATHS_SHOWN = [
    "first as reference + lasso",
    "first as reference + group",
    "backward differences + coop",
]


def formula(name: str, lam: str) -> str:
    terms, penalty = MODELS[name]
    return f"Class ~ {terms} | {penalty}(λ={lam})"


def draw_paths(fits: dict[str, formpen.Fit], file: Path, kind: str, term: str | None) -> None:
    figure, axes = plt.subplots(1, len(fits), figsize=(13, 4), sharey=True, layout="constrained")
    for ax, (name, fit) in zip(axes, fits.items(), strict=True):
        fit.plot(kind, ax=ax, term=term, x="shrinkage")
        ax.set_title(name, loc="left", fontsize=10, fontweight="bold", pad=15)
        ax.label_outer()
    for ax in axes[:-1]:
        ax.get_legend().remove()
    axes[-1].get_legend().set_title(term)
    figure.savefig(file, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=1000, help="random splits (default 1000)")
    parser.add_argument("--output", type=Path, default=Path("figures"), help="folder for figures")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    data = wisconsin().dropna()

    print("Table 2: logistic regression on the scores as numbers\n")
    print(formpen.fit("Class ~ .", data))

    # Half the rows are for testing. The penalized models learn on half of the rest and choose λ on
    # the other half; maximum likelihood has nothing to choose, so it learns on both.
    formulas = {name: formula(name, "holdout(0.5, refit=false)") for name in MODELS}
    formulas["numeric, maximum likelihood"] = "Class ~ ."
    splits = formpen.Resample(times=arguments.splits, test=0.5)
    comparison = formpen.compare(formulas, data, splits=splits)
    print(f"\nFigure 1: test deviance per row and error rate\n\n{comparison}\n")
    scores = comparison.scores.groupby("name")[["deviance", "error"]].agg(["mean", "median", "max"])
    print(scores.loc[comparison.table.index].round(4).to_string())
    comparison.plot().savefig(arguments.output / "figure1.png", dpi=150)

    fits = {name: formpen.fit(formula(name, "cv"), data) for name in PATHS_SHOWN}
    draw_paths(fits, arguments.output / "figure2.png", "importance", None)
    draw_paths(fits, arguments.output / "figure3.png", "path", "Clump.Thickness")
    print(f"\nFigures 1 to 3 are in {arguments.output}")


if __name__ == "__main__":
    main()
