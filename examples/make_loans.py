"""Write the tutorial's three tables. Every loan in them is invented."""

import numpy as np
import pandas as pd

N_LOANS = 1200
N_APPLICANTS = 10
N_NEXT_MONTH = 400


def invented_loans(first_id, n_rows, seed):
    """Give a table of loans, with their outcomes last."""
    rng = np.random.default_rng(seed)
    jobs = ["permanent", "freelance", "temporary"]
    table = pd.DataFrame(
        {
            "id": first_id + np.arange(n_rows),
            "amount": rng.lognormal(7, 0.5, n_rows).round(-1),
            "income": rng.lognormal(7.7, 0.4, n_rows).round(-1),
            "age": rng.integers(20, 70, n_rows),
            "job": rng.choice(jobs, n_rows, p=[0.6, 0.25, 0.15]),
            "arrears": rng.choice(["no", "yes"], n_rows, p=[0.8, 0.2]),
        }
    )

    # The risk rises with the amount over the income, with a temporary job, and with past arrears.
    risk = 2.5 * np.log(table["amount"] / table["income"])
    risk[table["job"] == "temporary"] += 1.5
    risk[table["arrears"] == "yes"] += 2
    table["status"] = np.where(risk + rng.logistic(size=n_rows) > 0.5, "bad", "good")
    table.loc[rng.random(n_rows) < 0.05, "income"] = np.nan  # Some people gave no income.
    return table


table = invented_loans(1, N_LOANS + N_APPLICANTS, seed=0)
table[:N_LOANS].to_csv("loans.csv", index=False)
table[N_LOANS:].drop(columns="status").to_csv("applicants.csv", index=False)
invented_loans(len(table) + 1, N_NEXT_MONTH, seed=1).to_csv("more_loans.csv", index=False)
print(f"Wrote {N_LOANS:,} loans to loans.csv, and {N_APPLICANTS} applicants to applicants.csv.")
print(f"Wrote {N_NEXT_MONTH} loans of the next month to more_loans.csv.")
