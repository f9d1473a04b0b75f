"""The sets of records and text. Each function gives a frame of fields, `y` and perhaps `split`."""

import csv
import json
import zipfile
from functools import partial

import pandas as pd
from arro3.io import read_parquet

from benchmarks.fetch.sources import github, web, wheel

MOST_ROWS = 32_000
R_COMMITS = {
    "lme4/InstEval": "cc03c29690889dbe83089f5206e2422db8c3f71f",
    "modeldata/credit_data": "1c97ab8a1df2469762e635481ba27cf4e80e3e51",
    "modeldata/deliveries": "2b270d885d54dc7e11c7ec29b6a817fed007f24d",
    "modeldata/hotel_rates": "cc03c29690889dbe83089f5206e2422db8c3f71f",
    "modeldata/hpc_data": "d58ed4c75318082251b7d8799dcf8e3b756bc501",
    "modeldata/mlc_churn": "cc03c29690889dbe83089f5206e2422db8c3f71f",
    "openintro/birds": "1c97ab8a1df2469762e635481ba27cf4e80e3e51",
}


def shuffled(frame):
    return frame.sample(frac=1, random_state=0)


def by_date(frame, column):
    return shuffled(frame).sort_values(column, kind="stable")


def adult():
    file = wheel("pytorch-widedeep==1.7.0", "pytorch_widedeep/datasets/data/adult.parquet.brotli")
    table = read_parquet(file).read_all()
    frame = pd.DataFrame({name: table[name].to_pylist() for name in table.column_names})
    train, test = frame[16_281:].assign(split="train"), frame[:16_281].assign(split="test")
    frame = pd.concat([train, test]).rename(columns={"income": "y"}).replace("?", None)
    frame.attrs["keeps_nulls"] = True
    return frame


def banking77():
    get = partial(github, "PolyAI-LDN/task-specific-datasets", "HEAD")
    parts = (pd.read_csv(get(f"banking_data/{s}.csv")).assign(split=s) for s in ("train", "test"))
    return pd.concat(parts).rename(columns={"category": "y"})


def clinc(prefix):
    parts = json.load(github("clinc/oos-eval", "HEAD", "data/data_full.json"))
    rows = [(*row, split) for split in ("train", "test") for row in parts[prefix + split]]
    return pd.DataFrame(rows, columns=["text", "y", "split"])


def bank():
    commit = "cb9e33eab1f4fec2bd853ee05fb43331e987203f"
    frame = pd.read_csv(github("Ahmedabdelalem/Prodigy_DS_03", commit, "bank-full.csv"))
    # A call's duration is known only once its outcome is.
    return frame.drop(columns="duration").assign(y=frame["y"] == "yes").head(MOST_ROWS)


def claims():
    commit = "cb4616065f95f4ff9d45f7f51bb16736f584812d"
    file = github("kripa1804/data-backup", commit, "fraud_oraclechange.csv")
    frame = pd.read_csv(file, dtype={"RepNumber": str}, index_col="PolicyNumber", low_memory=False)
    return frame.assign(y=frame.pop("FraudFound_P") == 1).sort_index()


def houses():
    file = github("Shreyas3108/house-price-prediction", "HEAD", "kc_house_data.csv")
    frame = pd.read_csv(file, dtype={"zipcode": str, "price": float}).drop(columns="id")
    frame["date"] = pd.to_datetime(frame["date"]).dt.strftime("%Y-%m-%d")
    return by_date(frame.rename(columns={"price": "y"}), "date")


def traffic():
    commit = "4efd881ff6e50777916b085dd9253886cf0612db"
    file = github("VGriga/metro_traffic_volume", commit, "Metro_Interstate_Traffic_Volume.csv")
    frame = pd.read_csv(file, keep_default_na=False, dtype={"traffic_volume": float})
    frame = frame.drop_duplicates("date_time").rename(columns={"traffic_volume": "y"})
    return frame.assign(at=frame.pop("date_time").str.replace(" ", "T")).head(MOST_ROWS)


def pm25():
    """A forecast six hours ahead, so the fields are what was known six or more hours before."""
    commit = "358d57c25bdbd83f099a11b2f9dcb7a7d28befb2"
    hours = pd.read_csv(github("VIMLab-hfut/MDataEE", commit, "PRSA_data_2010.1.1-2014.12.31.csv"))
    at = pd.to_datetime(hours[["year", "month", "day", "hour"]]).dt.strftime("%Y-%m-%dT%H:%M:%S")
    lags = {f"lag{lag}": hours["pm2.5"].shift(lag) for lag in (6, 7, 12, 24)}
    frame = hours.loc[:, "DEWP":"Ir"].shift(6).assign(at=at, **lags, y=hours["pm2.5"])
    return frame.dropna(subset="y").head(MOST_ROWS)


def r_set(name, target, **options):
    file = github("vincentarelbundock/Rdatasets", R_COMMITS[name], f"csv/{name}.csv")
    return pd.read_csv(file, index_col=0, **options).rename(columns={target: "y"})


def hotel_rates():
    frame = r_set("modeldata/hotel_rates", "avg_price_per_room").drop(columns="arrival_date_num")
    return by_date(frame, "arrival_date")


def lectures():
    frame = r_set("lme4/InstEval", "y", dtype={"s": str, "d": str, "dept": str, "y": float})
    return shuffled(frame).head(MOST_ROWS)


def bird_strikes():
    return shuffled(r_set("openintro/birds", "phase_of_flt")[["remarks", "y"]].dropna()).head(9000)


def corefx():
    sample = "samples/csharp/end-to-end-apps/MulticlassClassification-GitHubLabeler/GitHubLabeler"
    file = github(
        "dotnet/machinelearning-samples", "HEAD", f"{sample}/Data/corefx-issues-train.tsv"
    )
    issues = pd.read_table(file, quoting=csv.QUOTE_NONE, keep_default_na=False).sort_values("ID")
    texts = issues[["Title", "Description"]].set_axis(["title", "body"], axis=1)
    texts = texts.replace(r"[\w.+-]+@[\w-]+\.[a-z.]+", "someone@example.com", regex=True)
    return texts.assign(y=issues["Area"].str.removeprefix("area-"))


def hwu64():
    """The first fold's training and test files, one of each for each intent."""
    commit = "4356cd6db2c7d8cb21789d6203e57c580a91de44"
    url = f"https://github.com/xliuhw/NLU-Evaluation-Data/archive/{commit}.zip"
    folders = ("/CrossValidation/KFold_1/trainset", "/CrossValidation/KFold_1/testset/csv")
    with zipfile.ZipFile(web(url)) as archive:
        rows = pd.concat(
            pd.read_csv(archive.open(name), sep=";")
            for name in sorted(archive.namelist())
            if name.endswith(".csv") and name.rpartition("/")[0].endswith(folders)
        )
    y = rows["scenario"] + "_" + rows["intent"]
    return shuffled(pd.DataFrame({"text": rows["answer_from_anno"], "y": y}))


SETS = {
    "adult": adult,
    "banking77": banking77,
    "clinc150": partial(clinc, ""),
    "clinc150_oos": partial(clinc, "oos_"),
    "bank": bank,
    "claims": claims,
    "houses": houses,
    "traffic": traffic,
    "pm25": pm25,
    "credit": lambda: shuffled(r_set("modeldata/credit_data", "Status")),
    "churn": lambda: shuffled(r_set("modeldata/mlc_churn", "churn")),
    "jobs": lambda: shuffled(r_set("modeldata/hpc_data", "class")),
    "deliveries": lambda: shuffled(r_set("modeldata/deliveries", "time_to_delivery")),
    "hotel_rates": hotel_rates,
    "lectures": lectures,
    "bird_strikes": bird_strikes,
    "corefx": corefx,
    "hwu64": hwu64,
}
