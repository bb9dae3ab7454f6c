"""`edgecls label` as a person meets it: the real program, in a real browser."""

import os
import shutil
import subprocess
from collections import Counter

import pytest
from PIL import Image
from playwright.sync_api import expect

from edgecls import read_dataset
from edgecls_train.data.input_spec import drawn_crop
from labeller import labelled, labels_on_disk
from processes import program

pytestmark = pytest.mark.slow
HOSTILE = "<img src=x onerror=alert(1)>&amp;'\"‮ é"


def settled(page):
    expect(page.locator("body.busy")).to_have_count(0)
    return page.locator(".tile").evaluate_all("tiles => tiles.map(tile => tile.title)")


def name_the_group(page, truth, classes):
    """With the keyboard alone."""
    names = settled(page)
    ((label, _),) = Counter(truth[name] for name in names).most_common(1)
    page.keyboard.press("Escape")
    for name in names:
        page.keyboard.press("ArrowRight")
        if truth[name] != label:
            page.keyboard.press("Space")
    if label in classes:
        page.keyboard.press(str(classes.index(label) + 1))
    else:
        classes.append(label)
        page.keyboard.type(f"{label}\n")
    settled(page)


def test_a_pile_is_sorted_across_a_kill_a_reload_and_two_tabs(pile, page, browser):
    (folder, truth), classes, asked, dialogs = pile, [], [], []
    truth = {name: HOSTILE if label == "red" else label for name, label in truth.items()}
    for old, new in ("0.jpg", f"{HOSTILE}\n#?%.jpg"), ("1.jpg", os.fsdecode(b"caf\xe9.jpg")):
        (folder / old).rename(folder / new)
        truth[new] = truth[new.replace("\udce9", "\ufffd")] = truth.pop(old)
    (folder / "broken.jpg").write_bytes(b"no photo")
    contents = {path.name: path.read_bytes() for path in folder.iterdir()}
    page.on("request", lambda request: asked.append(request.url))
    page.on("dialog", lambda shown: (dialogs.append(shown.type), shown.accept()))

    with labelled(folder) as server:
        page.goto(server.url)
        expect(page.locator("#question")).to_have_text("What are these?", timeout=60_000)
        expect(page.locator("#counts")).to_contain_text("1 image cannot be read")
        page.wait_for_function("() => document.querySelector('.tile img').naturalWidth > 0")
        name_the_group(page, truth, classes)
        first = labels_on_disk(folder)
        assert set(first.values()) == {None, classes[0]}
        server.process.kill()
        page.keyboard.press("1")
        expect(page.locator("#problem")).to_contain_text("has stopped")

    with labelled(folder, port=server.url.rpartition(":")[2].strip("/")) as server:
        page.reload()
        other = browser.new_page()
        other.goto(server.url)
        for tab in page, other:
            expect(tab.locator(".tile").first).to_be_visible()
        other.route("**/state", lambda route: None)  # so that it stays out of date
        name_the_group(page, truth, classes)
        second = labels_on_disk(folder)
        other.keyboard.press("1")
        expect(other.locator("#problem")).to_contain_text("another tab")
        other.close()
        assert labels_on_disk(folder) == second != first
        page.keyboard.type("sunrise")
        expect(page.locator("#name")).to_have_value("sunrise")
        page.fill("#name", "")
        page.keyboard.press("Escape")
        page.keyboard.press("Control+z")
        expect(page.locator("#message")).to_contain_text("Undone")
        assert labels_on_disk(folder) == first
        classes[:] = [each["name"] for each in server.refresh()["classes"]]
        while len(classes) < 3 or min(each["count"] for each in server.refresh()["classes"]) < 2:
            name_the_group(page, truth, classes)
        if settled(page):
            page.click("#accept")
        expect(page.locator("#question")).to_have_text("Nothing is left to label")
        expect(page.locator("#classes bdi")).to_have_text(classes)
    assert "alert" not in dialogs
    assert "Next: edgecls train" in server.log[-1]
    assert {p.name: p.read_bytes() for p in folder.rglob("*.jpg")} == contents
    assert labels_on_disk(folder) == {name: truth.get(name) for name in contents}
    assert read_dataset(folder).labels == sorted(classes)
    assert all(url.startswith((server.url, "blob:", "data:")) for url in asked)


def test_labelled_data_is_reviewed_cropped_and_edited_on_a_phone(
    photos, model_file, browser, tmp_path
):
    folder = shutil.copytree(photos / "train", tmp_path / "data")
    (folder / "red/3.jpg").rename(folder / "green/misfiled.jpg")
    shutil.copy(folder / "blue/5.jpg", folder / "red/copy.jpg")
    page = browser.new_page(viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
    with labelled(folder, "--model", model_file, "--host", "0.0.0.0") as server:
        token = server.client.headers.pop("Authorization").split()[1]
        for path in "/state", "/pictures/0":
            assert server.client.get(path).status_code == 401
        server.client.headers["Authorization"] = f"Bearer {token}"
        for header in {"Origin": "http://other.test"}, {"Host": "other.test"}:
            assert server.client.post("/actions", json={}, headers=header).status_code == 403
        for body in b"[", b"[]", b'{"action": "name", "version": "", "pictures": ["0"]}':
            assert server.client.post("/actions", content=body).status_code == 400
        server.act("name", 400, label="red", pictures=[-1])
        server.wait_until_read()

        page.goto(f"{server.url}#token={token}")
        expect(page.locator("#question")).to_have_text("The same image has two labels")
        assert sorted(settled(page)) == ["5.jpg", "copy.jpg"]
        page.locator("#shortcuts button", has_text="blue").tap()
        expect(page.locator("#question")).to_contain_text("These are labelled green, but")
        assert settled(page) == ["misfiled.jpg"]
        page.locator(".tile button").tap()
        page.wait_for_function("() => document.getElementById('large').naturalWidth > 0")
        page.locator("#zoom [data-close]").tap()
        page.locator("#shortcuts button", has_text="red").tap()
        expect(page.locator("#question")).to_have_text("Nothing is left to label")
        assert (folder / "red/misfiled.jpg").exists() and (folder / "blue/copy.jpg").exists()

        page.locator("#classes button", has_text="green").tap()
        expect(page.locator("#advice")).to_contain_text("1 to 24 of 30 images")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        (folder / "green" / settled(page)[1]).unlink()  # in a file manager
        for number in 0, 1:
            page.locator(".tile").nth(number).tap()
        page.tap("#skip")
        expect(page.locator("#views")).to_contain_text("Skipped (1)")
        page.tap("#crop")
        page.wait_for_function("() => document.getElementById('frame').naturalWidth > 0")
        box = page.locator("#stage").bounding_box()
        for step, share in ("down", 0.25), ("up", 0.75):
            page.mouse.move(box["x"] + share * box["width"], box["y"] + share * box["height"])
            getattr(page.mouse, step)()
        page.tap("#use-crop")
        expect(page.locator("#message")).to_have_text("Set the crop")
        page.tap("#edit")
        page.fill("#new-name", "blue")
        page.keyboard.press("Enter")
        expect(page.locator("#message")).to_have_text("Merged green into blue")
    page.close()
    assert Counter(read_dataset(folder).splits["train"].targets.tolist()) == {0: 59, 1: 30}
    assert drawn_crop([folder], None) == pytest.approx((0.25, 0.25, 0.5, 0.5), abs=0.02)


def test_a_video_becomes_a_folder_of_its_different_frames(photos, tmp_path):
    from edgecls_train.labelling.video import folder_of_frames

    frames = b"".join(
        20 * (photos / f"test/{n}/0.jpg").read_bytes() for n in ("red", "blue", "red")
    )
    ffmpeg = [program("ffmpeg"), "-v", "error", "-f", "mjpeg", "-i", "-", "-s", "64x48"]
    subprocess.run([*ffmpeg, tmp_path / "walk.mp4"], input=frames, check=True)
    for _ in range(2):
        kept = sorted(folder_of_frames(tmp_path / "walk.mp4").iterdir())
        assert [Image.open(path).size for path in kept] == [(64, 48)] * 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["walk-frames", "walk.mp4"]
