"""The commands on a real GPU, each in a process of its own, since a failed CUDA kernel spoils its process."""

import os

import numpy as np
import pandas as pd
import pytest

from tests.support import ROOT, shell

pytestmark = pytest.mark.cuda(real=True)
EXAMPLES = ROOT / "docs" / "examples"


@pytest.fixture
def on(tmp_path):
    """Runs a command on a device, in a folder with an easy table and easy pictures."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=(400, 3))
    y = (
        2 * x[:, 0] + 0.2 * x[:, 1] ** 2 + generator.normal(0, 0.3, 400)
    )  # without noise, rounding moves the LL
    pd.DataFrame(x, columns=list("abc")).assign(y=y).to_csv(tmp_path / "table.csv", index=False)
    labels = np.arange(400) % 2
    pixels = generator.integers(128, size=(400, 12, 12)) + 100 * labels[:, None, None]
    np.savez(tmp_path / "pictures.npz", x=pixels.astype(np.uint8), y=labels)

    def run(device, *arguments):
        card = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0] if device == "cuda" else ""
        result = shell(*arguments, "--device", device, cwd=tmp_path, CUDA_VISIBLE_DEVICES=card)
        assert result.returncode == 0, result.stdout + result.stderr

    return run


def scores(on, tmp_path, device, *options):
    on(device, "run", *options, "--preset", "smoke", "--workers", 1, "--out", device)
    return pd.read_csv(tmp_path / device / "scores.csv").set_index("method")


@pytest.mark.parametrize("methods", [("all",), ("bpd-bic", "plain", "laplace", "gp")], ids=["all", "others"])
def test_the_methods_score_on_a_table_as_they_do_on_the_cpu(on, tmp_path, methods):
    options = ("--method", *methods, "--dataset", "table.csv", "--target", "y")
    on_gpu, on_cpu = (scores(on, tmp_path, device, *options) for device in ("cuda", "cpu"))
    assert set(on_gpu["status"]) == {"ok"}
    assert (on_gpu["rmse"] < 1).all()  # of a target whose spread is 2
    assert np.median(abs(on_gpu["ll"] - on_cpu["ll"])) < 0.05


@pytest.mark.parametrize("options", [(), ("--bf16",)], ids=["float32", "bfloat16"])
def test_the_methods_learn_images(on, tmp_path, options):
    methods = ("all", "bpd-bic", "plain", "laplace", f"{EXAMPLES}/cnn.py:PlainCNN")
    found = scores(on, tmp_path, "cuda", "--method", *methods, "--dataset", "pictures.npz", *options)
    assert (len(found), set(found["status"])) == (12, {"ok"})
    assert found["error"].max() < 0.1


def test_users_modules_and_routes_learn_a_table(on, tmp_path):
    examples = ("mfvi.py:MFVI", "route.py:NoisyUnits", "swag.py:SWAG", "ablation.py:SharedNoise")
    methods = [EXAMPLES / example for example in examples]
    found = scores(on, tmp_path, "cuda", "--method", *methods, "--dataset", "table.csv", "--target", "y")
    assert set(found["status"]) == {"ok"}
    assert (found["rmse"] < 1).all()


@pytest.mark.parametrize("data", [("table.csv", "--target", "y"), ("pictures.npz",)], ids=["table", "images"])
def test_a_model_fitted_on_a_gpu_predicts_the_same_without_one(on, tmp_path, data):
    on("cuda", "fit", *data, "--preset", "smoke", "--workers", 1, "--out", "model")
    for device in ("cuda", "cpu"):
        on(device, "predict", "model", data[0], "--out", f"{device}.csv")
    on_gpu, on_cpu = (pd.read_csv(tmp_path / f"{device}.csv") for device in ("cuda", "cpu"))
    pd.testing.assert_frame_equal(on_gpu, on_cpu, atol=5e-3, rtol=1e-3)
