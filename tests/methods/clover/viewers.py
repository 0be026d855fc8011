"""Made-up viewers. `mood` and `sex` move their ratings; `shoe` does not."""

import numpy as np
import pandas as pd

COLUMNS = {"sensitive": "sex", "multi_valued": ["genres"], "query_size": 4}


def viewers(users=120, items=40, seed=0, groups=("F", "M")):
    random = np.random.default_rng(seed)
    group, mood = random.integers(len(groups), size=users), random.integers(2, size=users)
    quality, scary = random.normal(0, 0.7, items), random.integers(2, size=items)
    generosity = random.normal(0, 0.6, users) + 1.2 * (mood - 0.5) + 0.8 * (group % 2 - 0.5)
    lines = [
        (f"u{user}", f"{item:03d}", np.clip(round(3 + generosity[user] + quality[item] + random.normal(0, 0.3)), 1, 5))
        for user in range(users)
        for item in random.choice(items, random.integers(6, 16), replace=False)
    ]
    profiles = {
        "user_id": [f"u{user}" for user in range(users)],
        "sex": np.array(groups)[group],
        "mood": np.array(["glum", "sunny"])[mood],
        "shoe": random.integers(36, 46, users),
    }
    catalogue = {
        "item_id": [f"{item:03d}" for item in range(items)],
        "title": [f"Film {item}" for item in range(items)],
        "genres": np.array(["drama", "horror|drama"])[scary],
    }
    return (
        pd.DataFrame(lines, columns=["user_id", "item_id", "rating"]),
        pd.DataFrame(profiles),
        pd.DataFrame(catalogue),
    )
