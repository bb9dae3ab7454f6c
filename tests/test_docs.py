"""The manual's commands and examples, run in order in a folder that has the files they name."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
from PIL import Image

from edgecls.cli import COMMANDS, main
from edgecls.scenefile import read_scene_file
from manual import ROOT, WALK_THROUGHS, blocks, commands, shorten_training
from processes import program
from samples import write_channel_means

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = [page for page in PAGES[1:] if page.name not in WALK_THROUGHS and blocks(page)]
# These wait for hardware, a host or Ctrl-C, and have tests of their own. Here they are only parsed.
ONLY_PARSED = re.compile(
    r"picamera|rpicam|edgecls (serve|deploy|label|fetch)|door-2|--prepare|--device pi(4|-32bit)"
    r"|(train|export) (runs/)?parts|esp32"
    r"|train photos/ +#"  # the first walk-through runs that one
)


def parse(words):
    root = click.Context(main)
    main.get_command(root, words[0]).make_context(words[0], words[1:], parent=root)


@pytest.fixture(scope="module")
def belongings(photos, photo, exported, run, tmp_path_factory):
    from edgecls_train.backend import keras

    folder = tmp_path_factory.mktemp("belongings")
    shutil.copytree(photos, folder / "photos")
    shutil.copy(photo, folder / "photo.jpg")
    for suffix in "tflite", "onnx":
        shutil.copy(exported / f"model.int8.{suffix}", folder)
    (folder / "labels.txt").write_text("0 blue\n1 green\n2 red\n")
    model, pixels = run.load_model(), keras.Input(run.input.shape)
    keras.Model(pixels, model(keras.layers.Rescaling(127.5, 127.5)(pixels))).save(
        folder / "keras_model.h5"
    )
    clip = ["-loop", "1", "-i", photo, "-t", "1", "-s", "64x48", folder / "clip.mp4"]
    subprocess.run([program("ffmpeg"), "-v", "error", *clip], check=True)
    spaces = (
        f"[regions.{side}-space]\nmodel = 'model.int8.onnx'\ncrop = [0, 0, 40, 40]\n"
        for side in ("left", "right")
    )
    door = "camera = 'clip.mp4'\n[regions.door]\nmodel = 'model.int8.tflite'\n"
    (folder / "garage.toml").write_text(door + "".join(spaces))
    write_channel_means(folder / "theirs.onnx", [1, 3, 8, 8])
    return folder


@pytest.mark.usefixtures("shallow_backbones")
@pytest.mark.parametrize("page", REFERENCE, ids=lambda p: p.name)
def test_a_pages_commands_and_examples_work(
    page, belongings, run, detector, parts, cli, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(shutil.copytree(belongings, tmp_path / "here"))
    if page.name in ("bench.md", "export.md"):
        shutil.copytree(run.folder, "runs/first")
    if page.name == "defects.md":
        shutil.copytree(parts, "parts")
        shutil.copytree(detector.folder, "runs/parts")
        shutil.copy(parts / "test/hole/0.png", "part.jpg")
    shorten_training(monkeypatch)
    names = {}
    for language, text in blocks(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
            if "photo.jpg" in text and text.splitlines()[-1].startswith("print("):
                assert capsys.readouterr().out.splitlines()[-1] == "green"
        for line, words, target in commands(text) if language == "sh" else ():
            parse(words)
            if not ONLY_PARSED.search(line):
                Path(target or os.devnull).write_text(cli(*words).stdout)


def test_the_readmes_steps_are_those_of_the_first_walk_through(
    exported, photo, monkeypatch, capsys
):
    """That page's commands are run, and so the README's need not be again."""
    _, steps, example = (text for _, text in blocks(PAGES[0]))
    walk = "".join(text for _, text in blocks(ROOT / "docs/first-model.md"))
    assert [line for line in steps.splitlines() if line not in walk] == []
    monkeypatch.chdir(exported)
    exec(example.replace("photo.jpg", str(photo)))
    assert capsys.readouterr().out == "green\n"


def test_the_manuals_scene_files_are_valid(tmp_path):
    pages = (ROOT / "docs" / name for name in ("scenes.md", "home-assistant.md"))
    texts = [t for page in pages for t in re.findall(r"(?s)```toml\n(.*?)```", page.read_text())]
    assert len(texts) == 3
    for text in texts:
        (tmp_path / "a.toml").write_text(text)
        assert read_scene_file(tmp_path / "a.toml").options["camera"]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_example_parses(name, cli):
    examples = re.findall(r"(?m)^ +edgecls ([^>\n]*)", cli(name, "--help").stdout)
    assert examples
    for example in examples:
        parse(shlex.split(example))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            assert f"# {heading.replace('-', ' ')}\n" in target.read_text().lower().replace("?", "")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("edgecls re", "reconstruct"),
        ("edgecls train x --resu", "--resume"),
        ("edgecls train x --arch conv", "conv-autoencoder"),
        ("edgecls bench m --device pi-z", "pi-zero2"),
    ],
)
def test_bash_completes(typed, offered):
    script = f"""
        eval "$(_EDGECLS_COMPLETE=bash_source edgecls)"
        COMP_WORDS=({typed}); COMP_CWORD={typed.count(" ")}
        _edgecls_completion edgecls; echo "${{COMPREPLY[@]}}"
    """
    places = f"{Path(program('edgecls')).parent}:{os.environ['PATH']}"
    shown = subprocess.check_output(
        [program("bash"), "-c", script], env=os.environ | {"PATH": places}
    )
    assert shown.decode().split() == [offered]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_names_in_running_text_exist_after_a_plain_import(page):
    names = set(re.findall(r"`(edgecls\w*)((?:\.\w+)+)[`(]", page.read_text()))
    lines = [f"import {package}; {package}{rest}" for package, rest in names if rest != ".py"]
    assert subprocess.run([sys.executable, "-c", "\n".join(lines)]).returncode == 0


def test_every_flag_in_the_manual_exists():
    commands = [main.get_command(click.Context(main), name) for name in COMMANDS]
    flags = {o for each in commands for p in each.params for o in (*p.opts, *p.secondary_opts)}
    named = {f for page in PAGES for f in re.findall(r"`(--[a-z][\w-]+)", page.read_text())}
    assert len(named) > 50
    assert named - flags == set()


def test_the_bare_engine_examples_turn_and_crop_as_the_model_says(
    exported, photos, tmp_path, monkeypatch, capsys
):
    """Only the right third of the turned picture is green, and the rest is red."""
    monkeypatch.chdir(tmp_path)
    red, green = (Image.open(photos / f"test/{n}/0.jpg").resize((60, 60)) for n in ("red", "green"))
    Image.fromarray(np.rot90(np.hstack([red, red, green]))).save("photo.jpg")
    was, now = b'"rotate": 0, "crop": null}', b'"rotate":90,"crop":[0.67,0,0.33,1]}'
    rule = b'"resize": "stretch-bicubic-near", '
    for suffix in "tflite", "onnx":
        content = (exported / f"model.int8.{suffix}").read_bytes()
        content = content.replace(rule + was, now.rjust(len(rule + was)))
        Path(f"model.int8.{suffix}").write_bytes(content)
    examples = [text for kind, text in blocks(ROOT / "docs/other-tools.md") if kind == "python"]
    names = {}
    for text in examples:
        exec(text, names)
    assert capsys.readouterr().out.split() == ["green", "green"]
