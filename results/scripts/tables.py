"""Writes the result tables of the README and the docs from results/. Run it with `make tables`.

A line ``<!-- make tables: NAME -->`` marks the table under it as the output of the function NAME. Each of
those gives a frame of Markdown, whose index is the first column.
"""

import json
import math
import re
import tomllib
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from analysis import claims
from analysis.claims.judging import UNTESTED
from analysis.metrics import METRICS
from analysis.report.formatting import GAP, number
from analysis.report.sections.comparisons import across_entry
from analysis.results import TaskType
from analysis.statistics.failures import with_failures
from analysis.statistics.paired import Comparison
from analysis.statistics.standings import ranked, standings_of, winners_and_pools
from analysis.statistics.structure import dropout_kept
from analysis.studies.mc_dropout import beside_the_poster
from benchmark.protocol import PROTOCOL
from benchmark.reports.merging import read_results
from benchmark.reports.view import View
from benchmark.store.folder import RunFolder

DOCS = Path(__file__).parents[2] / "docs"
RESULTS = DOCS.parent / "results"
PAGES = (DOCS.parent / "README.md", DOCS / "results.md", DOCS / "studies.md")
QUOTED = tomllib.loads(Path(__file__).with_name("quoted.toml").read_text(encoding="utf-8"))
MARKED = re.compile(r"(<!-- make tables: (\S+) -->)(?:\s*(?:\n\|.*)+)?")
TABLES: dict[str, Callable[[], pd.DataFrame]] = {}

RANKS = {"ll": "Log-likelihood", "rmse": "RMSE", "crps": "CRPS", "pooled_ll": "Log-likelihood, among pools"}
IMAGES = {"mnist": "MNIST", "fashion-mnist": "Fashion", "cifar10": "CIFAR-10"}
IMAGE_RUN = "images-quick"
IMAGE_METRICS = {"error": ("Error, %", 100, 2), "ll": ("LL", 1, 3), "ece": ("ECE, %", 100, 2)}
"""Heading, factor and decimals."""
STUDIES = {
    "synthetic": ("Does `bpd` grow deeper with more data?", "2"),
    "as-published": ("Does it rank first on the UCI tables, set up as in the paper?", "3"),
    "depth": ("Do the data decide its depth, or the prior?", ""),
    "truncation": ("Does the greatest allowed depth matter?", "4"),
    "shift": ("How do a run's models fare on altered images?", "5"),
    "ood": ("Can they tell images of another data set?", ""),
    "width": ("Do narrower networks grow deeper?", "6"),
    "width-mlp": ("The same for an MLP", ""),
    "continual": ("Does `bpd` remember earlier tasks?", "7"),
    "poster": ("Does dropout at test time give better confidence?", ""),
    "mc-dropout": ("The same with a smaller, tuned network", ""),
}
"""Each one's question, and the paper's figure that it repeats."""


def table(function: Callable[[], pd.DataFrame]) -> Callable[[], pd.DataFrame]:
    TABLES[function.__name__] = function
    return function


def read(folder: str, name: str = "scores") -> pd.DataFrame:
    """Read a folder's table. In the scores of a run, a failure gets the worst score, as in the report."""
    rows = pd.read_csv(RESULTS / folder / f"{name}.csv")
    return with_failures(rows) if "status" in rows else rows


def means(folder: str, metric: str) -> pd.DataFrame:
    """Data sets x methods."""
    return read(folder).pivot_table(metric, "dataset", "method")


def merit(values: pd.DataFrame | pd.Series, metric: str) -> pd.DataFrame | pd.Series:
    """With the sign that makes higher better."""
    return values if metric.startswith("ll") else -values


def mean_rank(values: pd.DataFrame, metric: str) -> pd.Series:
    """By method, best first, from data sets x methods."""
    return ranked(values, METRICS[metric]).mean().sort_values(kind="stable")


def mean_ranks(folder: str, metric: str) -> pd.Series:
    return mean_rank(means(folder, metric), metric.removeprefix("pooled_"))


def text(values: pd.Series, spec: str, bold: pd.Series | None = None) -> pd.Series:
    texts = values.map(lambda value: format(value, spec))
    return texts if bold is None else texts.mask(bold, "**" + texts + "**")


def best_bold(values: pd.Series, spec: str, metric: str) -> pd.Series:
    return text(values, spec, merit(values, metric) == merit(values, metric).max())


def places(value: float, least: int) -> str:
    """A format with ``least`` decimals, or with that many significant digits for a small value."""
    return f".{max(least, least - 1 - math.floor(math.log10(abs(value))))}f"


def by_method(columns: dict[str, pd.Series], order: pd.Index | pd.Series) -> pd.DataFrame:
    return pd.DataFrame(columns).loc[order].rename("`{}`".format).rename_axis("Method")


@table
def runs() -> pd.DataFrame:
    rows = {}
    for folder in sorted(path.parent.name for path in RESULTS.glob("*/run.json")):
        cells = read(folder)
        rows[f"[results/{folder}](../results/{folder})"] = {
            "Protocol": json.loads((RESULTS / folder / "run.json").read_bytes())["protocol"],
            "Data sets": cells["dataset"].nunique(),
            "Methods": cells["method"].nunique(),
            "Cells": len(cells),
            "Failed": (cells["status"] != "ok").sum(),
            "Processor minutes": round(cells["seconds"].sum() / 60),
        }
    return pd.DataFrame(rows).T.rename_axis("Folder")


@table
def headline() -> pd.DataFrame:
    ranks = {key: mean_ranks("uci-standard", key) for key in RANKS}
    return by_method({RANKS[key]: best_bold(ranks[key], ".1f", "rank") for key in RANKS}, ranks["ll"].index)


def entry(one: Comparison | None) -> str:
    """Write a difference with its interval, in bold if it has a verdict."""
    if one is None:
        return ""
    found = across_entry(one, 3)
    return f"{f'**{found.text}**' if found.mark else found.text} {one.across.ends(3, signed=True)}"


def standings(folder: str, task: TaskType) -> pd.DataFrame:
    """Set each method against `plain`, and its pool against the ensemble's winner, as the report does."""
    results = read_results([RunFolder(RESULTS / folder)], View())
    to_plain = standings_of(results, task, "plain")
    leads = {one.method: one for one in to_plain.comparisons["ll"]}
    pools = winners_and_pools(results, standings_of(results, task, "ensemble"))
    pools = pools[pools["pooled"]].set_index("method")
    rankings = {METRICS[name].short: to_plain.ranking(name) for name in ("ll", "crps")}
    columns = {
        f"Rank by {name}": ranking.mean.map(lambda rank: number(rank, 1))
        for name, ranking in rankings.items()
        if ranking
    }
    columns |= {
        "LL minus `plain`'s": pd.Series(leads).map(entry),
        "Its pool's minus the ensemble's": pools["comparison"].map(entry),
        "Share of the ensemble's steps": pools["share"].map(lambda share: number(share.mean, 2)),
    }
    return by_method(columns, pd.Index(to_plain.order)).fillna("").replace(GAP, "")


@table
def uci() -> pd.DataFrame:
    return standings("uci-standard", "regression")


@table
def regression_tables() -> pd.DataFrame:
    return standings("tables-quick", "regression")


@table
def classification_tables() -> pd.DataFrame:
    return standings("tables-quick", "classification")


def published(folder: str, label: str, metric: str) -> pd.Series:
    """A paper's figure for each data set, as the folder's report has it."""
    return read(folder, f"tables/published-{metric}").set_index(["label", "dataset"])["mean"][label]


@table
def best_against_best() -> pd.DataFrame:
    columns = {}
    for metric, heading in (("ll", "LL"), ("rmse", "RMSE")):
        winners, pools = (means("uci-standard", prefix + metric) for prefix in ("", "pooled_"))
        values = winners.rename(columns="`{}`".format).join(pools.rename(columns="`{}`'s pool".format))
        columns[f"Our {heading}"] = {
            dataset: f"{values.at[dataset, best]:{places(values.at[dataset, best], 2)}} {best}"
            for dataset, best in merit(values, metric).idxmax(axis=1).items()
        }
        columns |= {name: values for name, values in QUOTED["best"].items() if name.endswith(heading)}
    return pd.DataFrame(columns).rename_axis("Data set")


@table
def depths() -> pd.DataFrame:
    headings = {
        ("bpd", "prior_depth"): "`bpd`: prior's depth",
        ("bpd", "depth"): "Depth",
        ("bpd", "pi_sum"): "Σπ",
        ("bpd-bic", "depth"): "`bpd-bic`: depth",
        ("bpd-bic", "pi_sum"): "Its Σπ",
        ("plain", "depth"): "`plain`: searched depth",
    }
    columns = {
        name: text(means("uci-standard", key)[method], ".1f") for (method, key), name in headings.items()
    }
    return pd.DataFrame(columns).rename_axis("Data set")


@table
def gaps() -> pd.DataFrame:
    cells = read("uci-gap")
    medians = cells.pivot_table("ll", "dataset", "method", "median")
    ranks = mean_rank(medians, "ll")
    coverage = 100 * means("uci-gap", "coverage95")
    columns = {
        "Rank by median LL": best_bold(ranks, ".2f", "rank"),
        "Coverage, %": text(coverage.mean(), ".1f"),
        "On the worst data set": text(coverage.min(), ".0f") + " " + coverage.idxmin(),
        "Splits under 90%, of 44": (cells["coverage95"] < 0.9).groupby(cells["method"]).sum().astype(str),
    }
    return by_method(columns, ranks.index)


@table
def gaps_against_dun() -> pd.DataFrame:
    columns = {}
    for method, label in (("dun", "DUN"), ("ensemble", "Ensemble of 5")):
        columns[f"Our `{method}`"] = text(means("uci-gap", "ll_gaussian")[method], ".2f")
        columns[f"Their {label}"] = text(published("uci-gap", f"{label}, DUN paper", "ll_gaussian"), ".2f")
    return pd.DataFrame(columns).rename_axis("Data set")


@table
def tuners() -> pd.DataFrame:
    """Each tuner's difference from BOHB, as the report gives it."""
    rows = read("tuners", "tables/tuners").set_index("tuner").drop("bohb")
    columns = {}
    for key, heading in (("validation_ll", "Validation LL"), ("ll", "Test LL")):
        mean, low, high = (text(rows[f"{key}_{part}"], "+.3f") for part in ("difference", "low", "high"))
        columns[heading] = mean + " [" + low + ", " + high + "]"
    return pd.DataFrame(columns).rename("`{}`".format).rename_axis("Minus `bohb`")


@table
def own_tables() -> pd.DataFrame:
    rows = read("own-tables").set_index("table")
    columns = {"Rows": text(rows["rows"], ",d")}
    for ours, theirs, heading in (
        ("crps", "catboost_crps", "CRPS against CatBoost's"),
        ("interval_score", "conformal_interval_score", "Interval score against the trees'"),
    ):
        columns[heading] = text(rows[ours] / rows[theirs] - 1, "+.1%")
    for level in (50, 80, 90, 95):
        columns[f"Coverage at {level}%"] = text(100 * rows[f"coverage{level}"], ".1f")
    return pd.DataFrame(columns | {"Seconds": text(rows["seconds"], ".0f")}).rename_axis("Table")


@table
def fit_goals() -> pd.DataFrame:
    return read("fit-goals", "goals").set_index("Goal")


@table
def images() -> pd.DataFrame:
    columns = {
        f"{name}: {heading}": best_bold(factor * means(IMAGE_RUN, metric).loc[key], f".{decimals}f", metric)
        for metric, (heading, factor, decimals) in IMAGE_METRICS.items()
        for key, name in IMAGES.items()
    }
    return by_method(columns, mean_ranks(IMAGE_RUN, "ll").index)


@table
def studies() -> pd.DataFrame:
    rows = {}
    for name, (question, figure) in STUDIES.items():
        folder = "uci-as-published" if name == "as-published" else name
        shipped = "None yet"
        for path in (RESULTS / folder).glob("study.json"):
            study = json.loads(path.read_bytes())
            shipped = f"[`{study['preset']}`, protocol {study['protocol']}](../results/{folder})"
        rows[f"`{name}`"] = {"Asks": question, "The paper's figure": figure, "Shipped results": shipped}
    return pd.DataFrame(rows).T.rename_axis("Study")


@table
def synthetic() -> pd.DataFrame:
    runs = read("synthetic", "runs").query("method != 'dropout' or rate == rate.min()")
    rows = runs.groupby(["points", "method"]).mean(numeric_only=True).reset_index("method")
    columns = {
        "Method": "`" + rows["method"] + "`",
        "Depth": text(rows["depth"], ".1f"),
        "Active units": text(rows["active_units"], ".1f"),
    }
    for name, heading in {
        "rmse": "Test RMSE",
        "epistemic": "Epistemic sd",
        "aleatoric": "Aleatoric sd",
    }.items():
        columns[heading] = text(rows[name], ".3f")
    return pd.DataFrame(columns).rename("{:,}".format).rename_axis("Points")


@table
def continual() -> pd.DataFrame:
    summary = read("continual", "summary").set_index("method")
    columns: dict[str, pd.Series] = {}
    for stream, rows in summary.groupby("stream"):
        mean, sd, lost = (text(100 * rows[name], ".1f") for name in ("accuracy", "accuracy_sd", "forgetting"))
        columns |= {f"{stream.title()}: accuracy": mean + " ± " + sd, f"{stream.title()}: forgetting": lost}
        if "validation_accuracy" in rows:
            columns[f"{stream.title()}: validation"] = text(100 * rows["validation_accuracy"], ".1f")
    return by_method(columns, summary.index.unique())


@table
def poster() -> pd.DataFrame:
    summary = read("poster", "summary").query("position != 'after pooling'")
    return beside_the_poster(summary).set_index("Dropout")


@table
def shift() -> pd.DataFrame:
    summary = read("shift", "summary").set_index(["dataset", "method"])
    columns = {
        f"{name}: {metric.upper()}": best_bold(summary.loc[key, f"shifted_{metric}"], spec, metric)
        for key, name in IMAGES.items()
        if key in summary.index
        for metric, spec in (("ll", ".2f"), ("ece", ".3f"))
    }
    return by_method(columns, read("shift", "methods")["method"])


@table
def kept_dropout() -> pd.DataFrame:
    """Of the set-ups whose results have been made."""
    rows = []
    for folder, set_up in (("uci-standard", "Ours"), ("uci-as-published", "The paper's")):
        for path in (RESULTS / folder).glob("scores.csv"):
            for method, cells in (
                pd.read_csv(path).query("method in ('bpd', 'bpd-squared')").groupby("method")
            ):
                kept = 100 * dropout_kept(cells["profile"])
                rows.append((set_up, f"`{method}`", f"{kept.mean():.1f}", f"{kept.median():.1f}"))
    return pd.DataFrame(rows, columns=["Set-up", "Method", "Mean, %", "Median, %"]).set_index("Set-up")


@table
def verdicts() -> pd.DataFrame:
    rows = pd.read_csv(RESULTS / "claims.csv", index_col="claim", keep_default_na=False).rename(str)
    grounds = (rows["decisive"] + " " + rows["note"]).str.strip()
    columns = {
        "Claim": rows["statement"],
        "Verdict": "**" + rows["verdict"] + "**",
        "Deciding measure, and notes": grounds.mask(rows["verdict"] == UNTESTED, ""),
    }
    return pd.DataFrame(columns).rename_axis("No.")


def filled(page: str) -> str:
    """The page with each marked table written afresh."""

    def fresh(marked: re.Match[str]) -> str:
        marker, name = marked.groups()
        if name not in TABLES:
            raise ValueError(f"There is no table {name!r}; choose from {', '.join(TABLES)}.")
        frame = TABLES[name]()
        sides = ["left", *["left" if name in ("verdicts", "studies") else "right"] * frame.shape[1]]
        return f"{marker}\n{frame.to_markdown(colalign=sides, disable_numparse=True)}"

    return MARKED.sub(fresh, page)


if __name__ == "__main__":
    claims.verdicts(RESULTS, PROTOCOL.number).to_csv(RESULTS / "claims.csv", index=False, lineterminator="\n")
    for path in PAGES:
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")
