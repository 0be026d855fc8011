"""A status's ranking and trade-off in words, for the report and the terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairloop.phrases import figure

if TYPE_CHECKING:
    from fairloop.campaign.status import Status

TRADE_OFF_HEADER = ["Goal for the gap", "Least ratio", "Expected gap", "Expected accuracy"]


def trade_off_lines(status: Status) -> list[list[str]]:
    present = status["fairness"]["max_gap"], status["fairness"]["min_ratio"]
    return [
        [
            ("none" if option["max_gap"] == 1 else f"{option['max_gap']:g}")
            + " (now)" * ((option["max_gap"], option["min_ratio"]) == present),
            f"{option['min_ratio']:g}" if option["min_ratio"] else "none",
            figure(option["gap"]),
            figure(option["accuracy"]),
        ]
        for option in status["trade_off"]
    ]


def ranking_figures(status: Status) -> dict[str, str]:
    ranking = status["ranking"]
    return {
        "AUC": figure(ranking["auc"], ranking["auc_interval"]),
        "Average precision": figure(ranking["average_precision"], ranking["average_precision_interval"]),
        "Calibration error": figure(ranking["calibration_error"], ranking["calibration_error_interval"]),
    }
