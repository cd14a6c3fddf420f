"""The released flags, names and arguments. Later versions may add to them, and must keep all of these."""

import inspect
import pkgutil
import pydoc
import re

import pytest

import benchmark

READING = "header decimal date-order encoding sheet"
FILES = f"target task group time type {READING}"
TRAINING = "out preset seed workers device"
WORKING = f"{TRAINING} address gpus-per-worker trial-timeout dry-run"
FLAGS = {
    "run": f"method suite dataset splits tuner settings-from train-images bf16 {WORKING} {FILES}",
    "study": f"run dataset method train-images {WORKING}",
    "report": "out reference published hpbandster",
    "fit": f"method {TRAINING} {FILES}",
    "predict": f"out level method mean-weights dropout-rate device {READING}",
    "check": "images",
    "speed": "seconds run images gpu driver",
    **dict.fromkeys(("list", "status", "data"), "help"),
}
ESTIMATOR = "method * preset random_state workers device verbose"
ARGUMENTS = {  # those before the star can be given by position
    "run": "method * suite dataset target task group time read_options preset tuner settings_from "
    "train_images splits seed out workers device address gpus_per_worker trial_timeout bf16 dry_run "
    "verbose",
    "splits": "dataset * target task group time folds test read_options preset splits seed",
    "objective": "method dataset split * target task group time folds test read_options preset seed device",
    "report": "runs * out reference published methods datasets rename literature",
    "load": "path * method device",
    "ReadOptions": "* types header decimal date_order encoding sheet",
    "Regressor": ESTIMATOR,
    "Regressor.fit": "self X y *",
    "Regressor.save": "self path *",
    "Regressor.predict": "self X return_std * mean_weights dropout_rate",
    "Regressor.predict_interval": "self X level *",
    "Classifier": ESTIMATOR,
    "Classifier.predict": "self X *",
    "Classifier.predict_proba": "self X * mean_weights dropout_rate",
    "BPD": "inputs * rows classes width truncation alpha beta temperature per_input_noise",
    "BPD.forward": "self x draws *",
    "BPD.loss": "self x y *",
    "BPD.parameter_groups": "self structure_rate *",
    "BetaProcessDropout": "*",
    "Problem": "task input_shape classes rows width max_depth *",
    "Likelihood": "problem configs *",
    "Likelihood.nll": "self outputs targets *",
    "Likelihood.predictive": "self outputs *",
}


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_keeps_its_flags(command, cli, capsys):
    with pytest.raises(SystemExit):
        cli(command, "--help")
    assert set(FLAGS[command].split()) <= set(
        re.findall(r"^  (?:-h, )?--([\w-]+)", capsys.readouterr().out, re.M)
    )


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_name_keeps_its_arguments(name):
    positional, keywords = (part.split() for part in ARGUMENTS[name].split("*"))
    parameters = list(inspect.signature(pkgutil.resolve_name(f"benchmark:{name}")).parameters)
    assert parameters[: len(positional)] == positional
    assert set(keywords) <= set(parameters)


def test_help_shows_the_keywords_and_others_are_refused():
    shown = pydoc.plain(pydoc.render_doc(benchmark.run))
    assert all(f"{name}: " in shown for name in ARGUMENTS["run"].replace("*", "").split())
    assert "Tune, retrain and score methods" in shown
    with pytest.raises(TypeError, match="'sweet'"):
        benchmark.run("bpd", sweet="demo")


@pytest.mark.parametrize(("arguments", "keywords"), [(("bpd", "demo"), {}), (("bpd",), {"protocol": 3})])
def test_a_wrong_call_names_the_function(arguments, keywords):
    with pytest.raises(TypeError, match=r"^run\(\) (too many positional|got an .* 'protocol')"):
        benchmark.run(*arguments, **keywords)


@pytest.mark.parametrize(("name", "value"), [("settling_steps", None), ("members", 0), ("members", 2.5)])
def test_a_count_that_is_no_whole_number_is_named(tmp_path, name, value):
    variant = type("Variant", (benchmark.built_in("plain"),), {name: value})
    with pytest.raises(RuntimeError, match=f"Variant: {name} must be a whole number"):
        benchmark.run(variant, dataset="diabetes", preset="smoke", workers=1, out=tmp_path)
