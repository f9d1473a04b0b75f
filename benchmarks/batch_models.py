"""What a retraining pipeline would fit.

Each takes records, the answers of the first ones, the number of classes (None for amounts) and a
seed. It returns, for the other records, their amounts or a score for every class.
"""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

CALENDAR = ("year", "month", "day", "dayofyear", "weekday", "hour")


def lightgbm(records, y, classes, seed):
    """Stopped early on a fifth of the rows, and then fitted to them all."""
    import lightgbm

    (old, new), checked = split_table(records, y), checked_rows(y, classes, seed)
    kind = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    model = kind(n_estimators=1000, learning_rate=0.05, n_jobs=1, verbose=-1, random_state=seed)
    stop = lightgbm.early_stopping(40, verbose=False)
    model.fit(old[~checked], y[~checked], eval_X=old[checked], eval_y=y[checked], callbacks=[stop])
    model.set_params(n_estimators=max(model.best_iteration_, 1))
    return answers(model.fit(old, y), new, classes)


def catboost(records, y, classes, seed):
    import catboost

    old, new = split_table(records, y)
    kind = catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor
    model = kind(iterations=500, thread_count=1, allow_writing_files=False, random_seed=seed)
    model.fit(old, y, cat_features=list(old.select_dtypes("category")), verbose=0)
    return answers(model, new, classes)


def linear(records, y, classes, seed):
    """Ridge or logistic regression, with the penalty that does best on a fifth of the rows."""
    old, new = split_table(records, y)
    clipped = FunctionTransformer(lambda x: x.clip(-8, 8))
    numbers = make_pipeline(StandardScaler(), SimpleImputer(), clipped)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        remainder=numbers,
    )
    search = GridSearchCV(
        LogisticRegression(max_iter=300) if classes else Ridge(),
        {"C": [0.01, 0.1, 1, 10]} if classes else {"alpha": [0.1, 1, 10, 100]},
        scoring="neg_log_loss" if classes else "neg_mean_squared_error",
        cv=PredefinedSplit(checked_rows(y, classes, seed) - 1),
    )
    return answers(make_pipeline(encoder, search).fit(old, y), new, classes)


def svm(records, y, classes, seed):
    """On TF-IDF of each field's words, pairs of words and runs of three to five characters."""
    table = pd.DataFrame(records).fillna("")
    readings = {"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (3, 5)}
    parts = [(TfidfVectorizer(sublinear_tf=True, **r), name) for name in table for r in readings]
    model = make_pipeline(make_column_transformer(*parts), LinearSVC(C=0.5, random_state=seed))
    return np.eye(classes)[model.fit(table[: len(y)], y).predict(table[len(y) :])]


def split_table(records, y):
    """The rows with answers, and the rest. A date becomes its parts, and a string a category."""
    table = pd.DataFrame(records)
    for name in table.select_dtypes(exclude="number"):
        strings = table.pop(name).fillna("").astype(str)
        if strings.str.match(r"\d{4}-\d\d-\d\d").all():
            times = pd.to_datetime(strings).dt
            table = table.assign(**{f"{name} {part}": getattr(times, part) for part in CALENDAR})
            strings = times.strftime("%a %H")
        table[name] = strings.astype("category")
    return table[: len(y)], table[len(y) :]


def checked_rows(y, classes, seed):
    """A fifth of the rows, and of each class."""
    checked, rng = np.zeros(len(y), bool), np.random.default_rng(seed)
    for members in [y == label for label in np.unique(y)] if classes else [~checked]:
        checked[rng.permutation(np.flatnonzero(members))[1::5]] = True
    return checked


def answers(model, new, classes):
    if not classes:
        return model.predict(new)
    chances = np.zeros((len(new), classes))
    chances[:, model.classes_] = model.predict_proba(new)
    return chances


FOR_TABLES = {"LightGBM": lightgbm, "CatBoost": catboost, "linear": linear}
FOR_TEXT = {"TF-IDF SVM": svm}
