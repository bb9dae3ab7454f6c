import csv
import io
from types import SimpleNamespace

import numpy as np
import pytest

from edgecls.modelfile.targets import USUAL_VARIANTS
from edgecls.tasks.classification import Classification
from edgecls_export import export
from edgecls_train import train
from edgecls_train.data.examples import Examples
from edgecls_train.scenes.grouping import Scenery
from edgecls_train.tasks import Answers, training_for
from samples import COLOURS, write_photos

pytestmark = pytest.mark.slow

NAMES = ["<script>alert(1)<", "=cmd()", '<section id="exports">{{ 1 }}']


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    data = tmp_path_factory.mktemp("data") / "<b>data"
    colours = dict(zip(NAMES, COLOURS.values(), strict=True))
    write_photos(data, 30, colours=colours)
    test = write_photos(data.with_name("test"), 3, seed=1, colours=colours)
    # In the wrong class, so that it is shown among the mistakes.
    (test / NAMES[0] / "0.jpg").rename(test / NAMES[1] / '"><img src=x onerror=alert(2)>.jpg')
    run = train(data, test=test, size=48, fast=True, out=tmp_path_factory.mktemp("run"))
    return data, run, export(run, formats=["tflite"]).folder


def test_the_report_is_whole_by_itself_and_shows_names_as_text(awkward, page, tmp_path):
    (alone := tmp_path / "report.html").write_bytes(
        (awkward[1].folder / "report.html").read_bytes()
    )
    asked, dialogs = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("dialog", dialogs.append)
    page.goto(alone.as_uri())
    assert ([url for url in asked if not url.startswith("data:")], dialogs) == (
        [alone.as_uri()],
        [],
    )
    assert page.locator("script, b").count() == 0
    assert set(page.locator("#classes td:first-child").all_inner_texts()) == set(NAMES)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    text = page.inner_text("body")
    for wanted in (
        "--fast",
        "on pi4",
        "Accuracy against speed",
        "model.fp32.tflite",
        "onerror=alert(2)",
    ):
        assert wanted in text


def test_a_label_is_suspected_only_where_the_networks_are_sure_of_another():
    training = training_for(Classification(["a", "b"]))
    examples = Examples.of(np.zeros((3, 2, 2, 1), np.uint8), np.zeros(3, np.intp))
    answers = Answers(examples, np.float32([[0.9, 0.1], [0.3, 0.7], [0.1, 0.9]]), training)
    fitted = SimpleNamespace(consensus=answers, problem=SimpleNamespace(scenery=Scenery()))
    _, suspects = training.galleries(answers, "test", answers, fitted)
    assert (suspects.title, suspects.positions.tolist()) == ("Likely wrong labels", [2])


def test_a_class_named_as_a_formula_stays_text_in_csv(awkward, cli):
    data, _, folder = awkward
    rows = csv.DictReader(
        io.StringIO(cli("predict", folder, data / NAMES[1] / "5.jpg", "--csv").stdout)
    )
    assert [row["label"] for row in rows] == ["'=cmd()"]


def test_curves_and_reconstructions_are_in_an_autoencoders_report(autoencoder, page):
    page.goto((autoencoder.parent / "report.html").as_uri())
    assert page.locator("img.plot").count() == 2
    assert "model.int8.tflite" in page.inner_text("#exports")
    assert "threshold" in page.inner_text("#exports")
    assert "is an anomaly if" in page.inner_text("#threshold")


def test_a_second_export_hides_no_file(run, exported, page, tmp_path):
    export(run, formats=["tflite"], out=tmp_path / "again")
    page.goto((run.folder / "report.html").as_uri())
    files = page.locator("#exports td:first-child").all_inner_texts()
    assert set(files) >= {"again/model.fp32.tflite", *(f"export/{name}" for name in USUAL_VARIANTS)}
    assert "on 24 test images" in page.inner_text("#test")


def test_thirty_long_names_fit_a_page_and_stay_in_view_on_a_phone(page, tmp_path, recwarn):
    names = [
        f"可回收物 {n}" if n % 2 else f"a_very_long_class_name_without_a_space_{n}"
        for n in range(30)
    ]
    colours = np.random.default_rng(0).integers(0, 256, (30, 3)).tolist()
    data = write_photos(
        tmp_path / "data", 3, colours=dict(zip(names, map(tuple, colours), strict=True))
    )
    run = train(data, arch="mlp", size=8, fast=True, out=tmp_path / "run")
    assert not [each for each in recwarn if "Glyph" in str(each.message)]
    page.goto((run.folder / "report.html").as_uri())
    assert page.locator("#confusion").bounding_box()["width"] <= 960
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.evaluate("document.querySelector('#confusion').parentNode.scrollLeft = 1000")
    assert page.locator("#confusion td").first.bounding_box()["x"] >= 0
