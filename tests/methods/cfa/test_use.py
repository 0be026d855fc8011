"""The library and the command, on a user's networks, tables and pictures."""

import csv
import io
import json
import re

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from click.testing import CliRunner
from PIL import Image
from scipy import sparse
from torch import nn

from fairloop.cli import main
from fairloop.errors import InputError
from fairloop.learners.cfa.inputs import hold_out
from fairloop.learners.cfa.scores import Examples
from fairloop.methods import cfa
from fairloop.pytorch import choose_device, save_weights
from fairloop.tables.read import read_table
from tests.people import people

QUICK = {"epochs": 3, "steps": 2}
FLAGS = ["--epochs", "3", "--steps", "2"]


def stripes(count=130, classes=3):
    """Noisy 8 by 10 images, each with a bright row that gives its class."""
    labels = np.arange(count) % classes
    images = np.random.default_rng(0).integers(60, size=(count, 8, 10), dtype=np.uint8)
    images[range(count), 2 * labels] = 255
    return images, labels


def own_network(shape=(8, 10), classes=3):
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(80, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, classes))


def command(*arguments, code=0):
    result = CliRunner().invoke(main, ["cfa", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stderr if code else result.stdout


def test_an_own_network_is_copied_trained_saved_and_loaded(tmp_path):
    (images, labels), network, path = stripes(), own_network(classes=5), tmp_path / "model"
    model = cfa.train(torch.tensor(images), torch.tensor(labels), network=network, **QUICK)
    assert network[1].weight.equal(own_network(classes=5)[1].weight)
    assert model.classes == [0, 1, 2, 3, 4]
    assert (model.predict(images) == labels).all()
    model.save(path)
    loaded = cfa.RobustModel.load(path, own_network(classes=5))
    assert (loaded.probabilities(images / 255) == model.probabilities(images)).all()
    assert loaded.evaluate(images, labels) == model.evaluate(images, labels)
    assert loaded.training == model.training
    with pytest.raises(InputError, match="same `network`"):
        cfa.RobustModel.load(path)
    with pytest.raises(InputError, match="another network"):
        cfa.RobustModel.load(path, "mlp")


def test_a_table_is_attacked_only_in_the_chosen_numbers(tmp_path):
    table = people(300).assign(code=np.arange(300) % 2)
    table.loc[:9, "skill"] = np.nan
    table.loc[290:, "hired"] = None
    columns = {"label": "Hired", "id_column": "id", "categorical": ["code"]}
    cfa.train_table(table, perturb=["skill"], **columns, **QUICK).save(tmp_path / "model")
    model = cfa.RobustModel.load(tmp_path / "model")
    assert model.threat.movable.tolist() == [False, False, True] + [False] * 8  # sex, skill, its flag, the rest
    assert "no label: 10" in model.training["notes"][-1]
    new = people(400, seed=1).assign(code=7)
    assert (model.predict(new[new.columns[::-1]]) == new["hired"]).mean() > 0.7
    assert model.evaluate(new, epsilon=2)["robust"]["mean"] < 0.4 < 0.65 < model.evaluate(new)["robust"]["mean"]


def test_a_sparse_matrix_is_read_but_not_attacked():
    labels = np.arange(300) % 2
    words = sparse.csr_array(np.eye(4)[labels])
    table = {"words": words, "noise": np.random.default_rng(0).normal(size=300), "kind": labels}
    model = cfa.train_table(table, label="kind", epsilon=1, **QUICK)
    assert model.threat.movable.nonzero().tolist() == [[0]]
    assert model.evaluate(table)["robust"]["worst"] == 1


def test_holding_out_is_by_class_and_leaves_each_class_a_training_row():
    labels = torch.tensor([0] * 4000 + [1] * 100 + [2] * 2 + [3])
    kept, held = hold_out(Examples(torch.arange(len(labels)), labels), 0.15, seed=0)
    assert held.labels.bincount().tolist() == [500, 15, 1]
    assert sorted(kept.inputs.tolist() + held.inputs.tolist()) == list(range(len(labels)))


IMAGES, LABELS = stripes(30)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": IMAGES.astype(float)}, "outside the bounds 0 to 1"),
        ({"inputs": IMAGES * np.nan}, "NaN"),
        ({"inputs": IMAGES[:0]}, "must be numbers"),
        ({"inputs": [[1], [1, 0]]}, "differ in shape"),
        ({"inputs": np.broadcast_to(np.uint8(0), (30, 10**8))}, "the limit is"),
        ({"labels": LABELS[1:]}, "30 inputs but 29 labels"),
        ({"labels": np.eye(3)[LABELS]}, "one label for each input"),
        ({"labels": LABELS * 0}, "from 2 to"),
        ({"labels": np.arange(30)}, "single row"),
        ({"validation": (IMAGES, LABELS + 1)}, "In the validation data: The label 3"),
        ({"validation": (IMAGES.transpose(0, 2, 1), LABELS)}, "shape (8, 10)"),
        ({"epsilon": 8}, "give 0.031"),
        ({"epsilon": float("nan")}, "`epsilon`"),
        ({"bounds": None}, "Give `epsilon`"),
        ({"bounds": (1, 0)}, "`bounds`"),
        ({"perturb": [True]}, "`perturb`"),
        ({"perturb": torch.zeros(8, 10)}, "`perturb`"),
        ({"epocs": 3}, "Did you mean 'epochs'"),
        ({"device": "abacus"}, "cannot use the device"),
        ({"network": "resnet"}, "Unknown network"),
        ({"network": 3}, "`network` must be"),
        ({"network": nn.Linear(7, 3)}, "cannot read"),
        ({"network": own_network(classes=2)}, "2 outputs"),
        ({"network": nn.Sequential(own_network(), nn.Softmax(1))}, "Remove its last softmax"),
        ({"network": own_network().requires_grad_(False)}, "No gradient"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        cfa.train(**{"inputs": IMAGES, "labels": LABELS} | changes)


def test_only_our_own_files_load(tmp_path):
    path = tmp_path / "model"
    for write, message in [
        (lambda: None, "no such file"),
        (lambda: torch.save({}, path), "not a cfa model"),
        (lambda: save_weights(path, "clover", {"a": torch.ones(1)}, {}), "holds a 'clover' model"),
        (lambda: save_weights(path, "cfa", {"a": torch.ones(1)}, {}), "not a cfa model that Fairloop saved"),
    ]:
        write()
        with pytest.raises(InputError, match=message):
            cfa.RobustModel.load(path)
    assert choose_device("cpu").type == "cpu"


def test_the_command_on_a_table(tmp_path):
    data, model, page = tmp_path / "people.csv", tmp_path / "model", tmp_path / "page.html"
    table = people(300).replace({"hired": {"yes": "=<script>"}})
    table.to_csv(data, index=False)
    trained = command("train", data, "--label", "hired", "--id-column", "id", "-o", model, "--no-ccm", "--json", *FLAGS)
    assert json.loads(trained)["settings"]["ccm"] is False
    loaded = cfa.RobustModel.load(model)
    assert json.loads(command("evaluate", model, data, "--json", "--report", page)) == loaded.evaluate(table)
    assert "=&lt;script&gt;" in page.read_text()
    assert "<script>" not in page.read_text()
    lines = list(csv.DictReader(io.StringIO(command("predict", model, data))))
    assert [line["id"] for line in lines] == table["id"].tolist()
    assert [line["prediction"] for line in lines] == [value.replace("=", "'=") for value in loaded.predict(table)]
    command("predict", model, data, "-o", tmp_path / "said.parquet")
    assert (tmp_path / "said.parquet").read_bytes().startswith(b"PAR1")
    assert read_table(tmp_path / "said.parquet")["prediction"].to_pylist() == loaded.predict(table).tolist()
    assert "--label" in command("train", data, "-o", model, code=2)
    assert "folder that exists" in command("train", data, "--label", "hired", "-o", tmp_path / "no" / "model", code=2)
    assert "would replace" in command("predict", model, data, "-o", data, code=2)


def test_the_command_on_a_folder_of_mixed_pictures(tmp_path):
    folder, model = tmp_path / "pictures", tmp_path / "model"
    for number, (image, label) in enumerate(zip(*stripes(), strict=True)):
        picture = Image.fromarray(image)
        variants = [picture, picture.convert("RGBA"), picture.resize((20, 16)), Image.fromarray(image * np.uint16(257))]
        (folder / "abc"[label]).mkdir(parents=True, exist_ok=True)
        variants[number % 4].save(folder / "abc"[label] / f"{number:03}.PNG")
    (folder / "a" / "._000.PNG").write_text("a file manager's litter")
    assert "worst class" in command("train", folder, "--network", "cnn", "-o", model, "--epochs", 10, "--steps", 1)
    assert (cfa.read_images(folder).pixels[1] == stripes()[0][3]).all()  # the 16-bit one
    lines = list(csv.DictReader(io.StringIO(command("predict", model, folder))))
    assert len(lines) == 130
    assert all(line["id"].startswith(line["prediction"] + "/") for line in lines)
    assert "has no labels" in command("evaluate", model, folder / "a", code=2)
    (folder / "a" / "broken.png").write_text("not a picture")
    assert "broken.png" in command("evaluate", model, folder, code=2)


def test_the_command_on_arrays_with_an_own_network(tmp_path):
    (images, labels), data, model = stripes(), tmp_path / "data.npz", tmp_path / "model"
    np.savez(data, images=images[..., None], labels=labels[:, None])
    network = ["--network", f"{__file__}:own_network"]
    command("train", data, "--validation", data, "-o", model, *network, *FLAGS)
    assert json.loads(command("evaluate", model, data, "--json", *network))["clean"]["worst"] == 1
    assert "same `network`" in command("predict", model, data, code=2)
    command("train", data, "-o", model, "--augment", *FLAGS)
    np.savez(data, images=np.array([{}], dtype=object))
    assert "Cannot read data.npz" in command("predict", model, data, code=2)
    np.savez(data, x=images)
    assert "Name its arrays" in command("predict", model, data, code=2)
