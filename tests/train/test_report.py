import csv
import io

import pytest

from edgecls_export import export
from edgecls_train import train
from samples import COLOURS, write_photos

pytestmark = pytest.mark.slow

NAMES = ["<script>alert(1)<", "=cmd()", '<section id="exports">{{ 1 }}']


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    data = tmp_path_factory.mktemp("data") / "<b>data"
    write_photos(data, 30, colours=dict(zip(NAMES, COLOURS.values(), strict=True)))
    (data / NAMES[0] / "0.jpg").rename(data / NAMES[1] / '"><img src=x onerror=alert(2)>.jpg')
    run = train(data, fast=True, out=tmp_path_factory.mktemp("run"))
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
    for wanted in "95% interval", "Accuracy against speed", "model.fp32.tflite", "onerror=alert(2)":
        assert wanted in text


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
