"""Why predictors are scaled before they are penalized, and how to get original units back.

It follows "Scaling Predictors Before Penalization", on simulated data.
"""

import argparse

import numpy as np
import pandas as pd

import formpen

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=200, help="patients to simulate (default 200)")
rows = parser.parse_args().rows

rng = np.random.default_rng(0)
metres = pd.DataFrame(
    {
        "height": rng.normal(1.7, 0.1, rows),
        "age": rng.uniform(20, 70, rows),
        "smoker": rng.integers(0, 2, rows),
    }
)
metres["capacity"] = metres.eval("-3 + 5 * height - 0.03 * age - 0.4 * smoker")
metres["capacity"] += rng.normal(0, 0.3, rows)
centimetres = metres.assign(height=100 * metres["height"])

print("1. The penalty sees coefficients, and so their units. Height in metres, then centimetres:")
for coding in ("raw", "std"):
    formula = f"capacity ~ {coding}(height, age) + smoker | ridge(λ=10)"
    first, second = (formpen.fit(formula, data).predict() for data in (metres, centimetres))
    print(f"   with {coding}(), predictions differ by up to {(first - second).abs().max():.3f}")

print("\n2. Under a penalty, bare numbers are standardized and 0/1 indicators are left alone:")
fit = formpen.fit("capacity ~ height + age + smoker | ridge(λ=10)", metres)
print(fit.design.transforms.to_string())

print("\n3. In original units each slope is θ / sd, and the intercept loses Σ θ × mean / sd:")
numbers = metres[["height", "age"]]
by_hand = fit.theta
by_hand[numbers.columns] /= numbers.std()
by_hand["Intercept"] -= by_hand[numbers.columns] @ numbers.mean()
print(pd.DataFrame({"theta": fit.theta, "by hand": by_hand, "coef": fit.coef}).round(4))

print("\n4. New rows are scaled by the training means and SDs, so both equations agree:")
patient = pd.DataFrame({"height": [1.85], "age": [40], "smoker": [1]})
equation = fit.coef["Intercept"] + patient.iloc[0] @ fit.coef[patient.columns]
print(f"   predict() gives {fit.predict(patient).iloc[0]:.4f}")
print(f"   original units give {equation:.4f}")
print(f"   with the intercept unconverted: {equation - by_hand.iloc[0] + fit.theta.iloc[0]:.4f}")

print("\n5. Scaling an indicator changes its penalty, so it should be done on purpose:")
for term in ("smoker", "std(smoker)"):
    other = formpen.fit(f"capacity ~ height + age + {term} | ridge(λ=10)", metres)
    print(f"   coded as {term}, smoking changes capacity by {other.coef['smoker']:.3f}")

print(f"\n6. The summary reports the codings, the units and what was penalized:\n\n{fit}")
