"""Tell malignant from benign biopsies by nine scores, each an ordered scale from 1 to 10.

`bdiff` codes a score by the steps between its levels. The cooperative lasso drops whole scores,
and favours steps of one sign in those that it keeps.

The README's picture is made by: python examples/wisconsin.py --plot docs/images/effects.png
"""

import argparse

import formpen
from formpen.datasets import wisconsin

parser = argparse.ArgumentParser(description="Fit the Wisconsin breast cancer data.")
parser.add_argument("--plot", metavar="FILE", help="save a plot of the effects")
arguments = parser.parse_args()

fit = formpen.fit("Class ~ bdiff(., levels=1:10) | coop(λ=cv)", wisconsin(), missing="drop")
print(fit)
if arguments.plot:
    fit.plot().savefig(arguments.plot, dpi=90)
