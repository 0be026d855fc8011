"""Made-up tables of several shapes, and each job on them done the plain way: pandas, scikit-learn and Fairlearn."""

import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn import metrics
from matplotlib.figure import Figure
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, StandardScaler

SETTINGS = {"label": "label", "positive": "yes", "sensitive": ["group"], "id_column": "id"}
SEED_ROWS = 500


@dataclass(frozen=True)
class Shape:
    rows: int
    numbers: int
    categories: int = 0
    values: int = 0  # of each category
    groups: int = 2

    def table(self) -> pd.DataFrame:
        """Its labels are drawn from a model, and so is its `decision`."""
        random = np.random.default_rng(self.rows)
        group = random.integers(self.groups, size=self.rows)
        advantage = group / (self.groups - 1) - 0.5
        numbers = random.normal(size=(self.rows, self.numbers)) + np.outer(advantage, np.arange(self.numbers) < 2)
        odds = numbers @ (1.5 / np.arange(1, self.numbers + 1))
        columns = {f"x{place}": column.round(3) for place, column in enumerate(numbers.T)}
        for place in range(self.categories):
            codes = (self.values * random.random(self.rows) ** 2).astype(int)
            columns[f"c{place}"] = np.char.add("kind ", codes.astype(str))
            odds += random.normal(scale=0.4, size=self.values)[codes]
        drawn = {
            name: np.where(odds + random.logistic(size=self.rows) > 0, "yes", "no") for name in ("label", "decision")
        }
        return pd.DataFrame(
            {"id": np.arange(self.rows), "group": np.char.add("g", group.astype(str))} | columns | drawn
        )


SHAPES = {
    "small": Shape(2_000, 5, 3, 6),
    "tall": Shape(300_000, 12, 6, 20),
    "wide": Shape(20_000, 600),
    "sparse": Shape(100_000, 2, 15, 800),
    "fifty groups": Shape(100_000, 10, 4, 10, groups=50),
}


class Plain:
    """A campaign as a careful user would write it: encoded once, then a fresh fit and the most uncertain rows."""

    def __init__(self, path: Path) -> None:
        self.table = pd.read_csv(path, dtype={"label": "str"})
        numbers, words = ([name for name in self.table if name[0] == letter] for letter in "xc")
        steps = (StandardScaler(), numbers), (OneHotEncoder(handle_unknown="ignore"), words)
        self.columns, self.shown = make_column_transformer(*steps), numbers + words
        self.matrix = self.columns.fit_transform(self.table)
        self.labels = self.table["label"].to_numpy(object, na_value="")

    def ask(self) -> list[dict]:
        known = self.labels != ""
        self.model = LogisticRegression().fit(self.matrix[known], self.labels[known])
        distances = np.where(known, np.inf, np.abs(self.model.decision_function(self.matrix)))
        self.batch = np.argpartition(distances, 10)[:10]
        return self.table.iloc[self.batch][self.shown].to_dict("records")

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        return self.model.predict_proba(self.columns.transform(rows))

    @cached_property
    def decisions(self) -> np.ndarray:
        return self.model.predict(self.matrix)


def group_rates(labels: object, decisions: object, groups: object) -> pd.DataFrame:
    """Three rates for each group, with no intervals."""
    rates = {name: getattr(metrics, name) for name in ("selection_rate", "true_positive_rate", "false_positive_rate")}
    truth, said = np.asarray(labels) == "yes", np.asarray(decisions) == "yes"
    return metrics.MetricFrame(metrics=rates, y_true=truth, y_pred=said, sensitive_features=groups).by_group


def chart(rates: pd.DataFrame) -> str:
    """One bar chart and a table, as a page."""
    sheet = Figure()
    rates.plot.barh(ax=sheet.subplots())
    sheet.savefig(text := io.StringIO(), format="svg")
    return text.getvalue() + rates.to_html()
