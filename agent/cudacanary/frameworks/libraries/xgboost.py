"""XGBoost's GPU test: one tree that fits four rows exactly. Without a usable GPU, XGBoost trains on the CPU."""

import json

import numpy
import xgboost

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudacanary.frameworks.known_answers import KnownAnswers

REHEARSES = True


def compute(device: str, answers: "KnownAnswers") -> None:
    labels, has_device = [1.0, 1.0, 3.0, 3.0], int(xgboost.__version__.partition(".")[0]) >= 2
    rows = xgboost.DMatrix(numpy.array([[0], [0], [1], [1]], "float32"), labels)
    options = {"eta": 1, "lambda": 0, "base_score": 0.5, "tree_method": "hist"}
    if has_device:
        options["device"] = device
    elif device == "cuda":  # this raises where it cannot use the GPU
        options["tree_method"] = "gpu_hist"
    booster = xgboost.train(options, rows, 1)
    if has_device:
        answers.check_device(json.loads(booster.save_config())["learner"]["generic_param"]["device"], device)
    answers.check("prediction", booster.predict(rows).tolist(), labels)
