"""Claim frequency in motor insurance: a Poisson model with exposure. The data are simulated.

Policies run for different shares of a year. With log(exposure) as an offset, the model is one of
claims per year, and exp(coefficient) is the multiplier that a tariff would print.
"""

import argparse

import numpy as np
import pandas as pd

import formpen

AGE_EFFECTS = {"18-24": 0.0, "25-34": -0.45, "35-49": -0.7, "50-64": -0.7, "65+": -0.7}
REGION_EFFECTS = {"capital": 0.3, "coast": 0.0, "hills": -0.2, "plains": -0.1}
FORMULA = """
poisson(claims) ~ bdiff(age, levels=$ages) + bdiff(vehicle_class) + region + colour + log(mileage)
    + offset(log(exposure))
    | coop(age, vehicle_class) + group(λ=cv)
"""


def simulate(rows: int) -> pd.DataFrame:
    """Colour has no effect, and neither have the steps between the three oldest ages."""
    rng = np.random.default_rng(0)
    policies = pd.DataFrame(
        {
            "age": rng.choice(list(AGE_EFFECTS), rows, p=[0.1, 0.2, 0.3, 0.25, 0.15]),
            "vehicle_class": 1 + rng.binomial(5, 0.4, rows),
            "region": rng.choice(list(REGION_EFFECTS), rows),
            "colour": rng.choice(["black", "blue", "red", "white"], rows),
            "mileage": rng.lognormal(9.3, 0.5, rows).round(),
            "exposure": rng.uniform(0.1, 1, rows),
        }
    )
    log_rate = (
        -5.2
        + policies["age"].map(AGE_EFFECTS)
        + policies["region"].map(REGION_EFFECTS)
        + 0.15 * policies["vehicle_class"]
        + 0.4 * np.log(policies["mileage"])
    )
    return policies.assign(claims=rng.poisson(policies["exposure"] * np.exp(log_rate)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="policies (default 100000)")
    parser.add_argument("--plot", metavar="FILE", help="save a plot of the effects")
    arguments = parser.parse_args()

    policies = simulate(arguments.rows)
    fit = formpen.fit(FORMULA, policies, params={"ages": list(AGE_EFFECTS)})
    print(f"Simulated policies\n\n{fit}\n")

    quotes = policies.head(5).drop(columns="claims").assign(exposure=1.0)
    print(f"Expected claims in a full year\n{quotes.assign(expected=fit.predict(quotes).round(3))}")
    # The intercept is not penalized, so the tariff is in balance over the portfolio.
    print(f"\nClaims observed: {policies['claims'].sum():,}; fitted: {fit.predict().sum():,.0f}")
    if arguments.plot:
        fit.plot().savefig(arguments.plot, dpi=150)


if __name__ == "__main__":
    main()
