"""What labelling does to the files. No network is needed for that."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgecls import evaluate, load, read_dataset
from edgecls.datasets.sorting import is_model_labelled
from edgecls.errors import DataError, EdgeclsError, OptionError
from edgecls_train.labelling import actions
from edgecls_train.labelling.pile import open_pile
from labeller import labels_on_disk

START = ["a.jpg", "b.jpg", "cat/a.jpg", "cat/c.jpg", "cat/2019/a.jpg", "dog/a.jpg", "dog/d.jpg"]
NAMES = st.sampled_from(["cat", "dog", "Cat", "bird", "test", "../up", "unlabelled"])
SOME = st.lists(st.integers(0, len(START) - 1), unique=True, min_size=1)
STEPS = st.one_of(
    st.tuples(st.sampled_from(["name", "skip", "accept"]), NAMES, SOME),
    st.tuples(st.sampled_from(["rename", "remove", "undo", "clear"]), NAMES, NAMES),
)


def write(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(path)
    return root


def tree(root):
    inside = (p for p in root.rglob("*") if ".edgecls" not in p.parts)
    return {str(p.relative_to(root)): p.is_file() and p.read_text() for p in inside}


def take(pile, kind, label, more):
    own = sorted(pile.pictures, key=lambda each: (pile.folder / each.path).read_text())
    match kind:
        case "name":
            pile.do(actions.name(pile, label, [own[n] for n in more], []))
        case "skip":
            pile.do(actions.skip(pile, [own[n] for n in more]))
        case "accept":
            label = actions.class_called(pile, label)
            pile.do(actions.accept(pile, {own[n]: label for n in more if not own[n].label}))
        case "rename":
            pile.do(actions.rename(pile, label, more))
        case "remove":
            pile.do(actions.remove(pile, label))
        case "clear":
            pile.do(actions.clear(pile))
        case "undo" if pile.history:
            pile.undo()


@settings(max_examples=40)
@given(st.lists(st.lists(STEPS, max_size=5), max_size=3))
def test_no_actions_lose_or_rename_a_photo_and_all_can_be_undone(sittings):
    with tempfile.TemporaryDirectory() as folder:
        before = tree(root := write(Path(folder), *START))
        for steps in sittings:
            with open_pile(root) as pile:
                for step in steps:
                    try:
                        take(pile, *step)
                    except OptionError:
                        continue
                    files = {path: text for path, text in tree(root).items() if text}
                    assert sorted(files.values()) == sorted(START)
                    assert all(Path(path).name == Path(text).name for path, text in files.items())
                    assert all(
                        p.by_model == is_model_labelled(root / p.path)
                        for p in pile.pictures
                        if p.label
                    )
                    assert {each.path for each in pile.pictures} == files.keys()
                shown = {each.path: (each.label, list(each.marks)) for each in pile.pictures}
            with open_pile(root) as pile:
                assert {p.path: (p.label, list(p.marks)) for p in pile.pictures} == shown
        with open_pile(root) as pile:
            while pile.history:
                pile.undo()
            assert pile.classes == ["cat", "dog"]
        assert tree(root) == before


@pytest.mark.parametrize("renames", [0, 1, 3])
def test_an_action_that_is_killed_halfway_is_finished_at_the_next_start(renames, tmp_path):
    script = f"""if True:
        import os, sys, pathlib
        from edgecls_train.labelling import actions, pile
        calls = iter(range(99))
        kill = lambda event, _: event == "os.rename" and next(calls) == {renames} and os.kill(os.getpid(), 9)
        with pile.open_pile(pathlib.Path(sys.argv[1])) as opened:
            sys.addaudithook(kill)
            opened.do(actions.name(opened, "cat", opened.pictures, []))
    """  # noqa: E501
    before = tree(write(tmp_path, *(f"{n}.jpg" for n in range(4))))
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.SIGKILL
    assert Counter(labels_on_disk(tmp_path).values())["cat"] == renames
    with open_pile(tmp_path) as pile:
        assert pile.counts() == {"cat": 4}
        pile.undo()
    assert tree(tmp_path) == before


def test_a_line_that_was_cut_off_is_dropped(tmp_path):
    with open_pile(write(tmp_path, "a.jpg", "b.jpg")) as pile:
        pile.do(actions.name(pile, "cat", pile.pictures[:1], []))
    with (tmp_path / ".edgecls/journal.jsonl").open("a") as journal:
        journal.write('{"text": "Labelled 1 image dog", "moves": [["b.j')
    for undone in 1, 0:
        with open_pile(tmp_path) as pile:
            assert len(pile.history) == undone
            assert not undone or pile.undo()
    assert labels_on_disk(tmp_path) == {"a.jpg": None, "b.jpg": None}


def test_an_action_that_fails_changes_nothing(tmp_path):
    with open_pile(write(tmp_path, "a.jpg", "b.jpg")) as pile:
        (tmp_path / "b.jpg").unlink()
        with pytest.raises(FileNotFoundError):
            pile.do(actions.name(pile, "cat", pile.pictures, []))
    with open_pile(tmp_path) as pile:
        assert (tree(tmp_path), pile.history, pile.classes) == ({"a.jpg": "a.jpg"}, [], [])


def test_a_journal_moves_nothing_outside_its_folder(tmp_path):
    write(tmp_path, "secret", "in/a.jpg", "in/.edgecls/journal.jsonl")
    line = '{"text": "", "moves": [["../secret", "cat/secret"]]}\n'
    (tmp_path / "in/.edgecls/journal.jsonl").write_text(line)
    with pytest.raises(DataError, match="outside"), open_pile(tmp_path / "in"):
        pass
    assert (tmp_path / "secret").exists()


def test_a_relative_link_still_leads_to_its_photo(tmp_path):
    write(tmp_path, "originals/a.jpg", "in/b.jpg")
    (tmp_path / "in/a.jpg").symlink_to("../originals/a.jpg")
    with open_pile(tmp_path / "in") as pile:
        pile.do(actions.name(pile, "cat", pile.pictures, []))
        assert (tmp_path / "in/cat/a.jpg").read_text() == "originals/a.jpg"
        pile.undo()
    assert (tmp_path / "in/a.jpg").read_text() == "originals/a.jpg"


def test_a_class_is_renamed_in_every_split_with_its_notes(tmp_path):
    files = "train/cat/1.jpg", "train/cat/.DS_Store", "train/dog/1.jpg", "test/Cat/2.jpg", "new.jpg"
    with open_pile(write(tmp_path, *files)) as pile:
        pile.do(actions.rename(pile, "cat", "lion"))
        pile.do(actions.name(pile, "LION", pile.pictures[-1:], []))
    dataset = read_dataset(tmp_path)
    assert dataset.labels == ["dog", "lion"]
    assert [each.targets.tolist() for each in dataset.splits.values()] == [[0, 1, 1], [1]]


@pytest.mark.parametrize("names", [("test", "train"), ("cat", "test"), ("bus", "train station")])
def test_a_folder_that_is_half_sorted_reads_as_its_classes(names, tmp_path):
    with open_pile(write(tmp_path, *(f"{n}.jpg" for n in range(9)))) as pile:
        for number, name in enumerate(names):
            pile.do(actions.name(pile, name, [pile.pictures[number]], []))
        for number, name in enumerate(names):
            pile.do(actions.accept(pile, {pile.pictures[4 + number]: name}))
    dataset = read_dataset(tmp_path)
    assert (dataset.labels, len(dataset.splits["train"])) == (list(names), 2 * len(names))


def test_model_labelled_photos_are_not_measured_on(photos, model_file, tmp_path):
    with open_pile(shutil.copytree(photos / "test", tmp_path / "a")) as pile:
        pile.do(actions.remove(pile, "red"))
        pile.do(actions.accept(pile, {each: "blue" for each in pile.pictures if not each.label}))
    scores = evaluate(load(model_file), tmp_path / "a")
    assert (scores.count, scores.accuracy) == (16, 1)


def test_what_a_model_saved_is_only_a_guess_until_a_person_has_seen_it(
    cli, model_file, photos, tmp_path
):
    cli("predict", model_file, photos / "test", "--min-score", 1, "--save", tmp_path)
    assert "labelled by a model" in cli("evaluate", model_file, tmp_path, status=1).stderr
    with open_pile(tmp_path) as pile:
        assert all(each.is_waiting for each in pile.pictures)
        assert {each.guess for each in pile.pictures} == {"blue", "green", "red"}
        pile.do(actions.name(pile, "blue", pile.pictures[:1], []))
        pile.do(actions.rename(pile, "red", "crimson"))
    shutil.rmtree(tmp_path / ".edgecls")
    with open_pile(tmp_path) as pile:
        assert pile.counts() == {"blue": 1, "green": 0}
    assert evaluate(load(model_file), tmp_path).count == 1


@pytest.mark.parametrize("name", ["", " ", "..", "a/b", ".x", "a\0", "x" * 300, "\ud800", "runs"])
def test_a_name_that_cannot_be_a_class_folder_is_refused(name, tmp_path):
    with open_pile(write(tmp_path, "a.jpg")) as pile, pytest.raises(OptionError):
        actions.name(pile, name, pile.pictures, [])


def test_what_cannot_be_labelled_is_refused_by_its_cause(cli, tmp_path):
    assert "does not exist" in cli("label", tmp_path / "no", status=1).stderr
    assert "holds 0 images" in cli("label", tmp_path, status=1).stderr
    write(tmp_path, "a.jpg", "b.jpg")
    assert "neither a folder nor a video" in cli("label", tmp_path / "a.jpg", status=1).stderr
    (tmp_path / "labels.csv").write_text("file,label\na.jpg,cat\nb.jpg,dog\n")
    assert "A table gives the labels" in cli("label", tmp_path, status=1).stderr
    assert sorted(os.listdir(tmp_path)) == ["a.jpg", "b.jpg", "labels.csv"]  # noqa: PTH208


def test_two_programs_cannot_sort_one_folder(tmp_path):
    with (
        open_pile(write(tmp_path, "a.jpg")),
        pytest.raises(EdgeclsError, match="Another process"),
        open_pile(tmp_path),
    ):
        pass
