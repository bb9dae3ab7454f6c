"""The service's page, in a real browser."""

import base64
import io
import shutil
import signal
import tomllib

import pytest
from PIL import Image
from playwright.sync_api import expect

import edgecls
from processes import wait_for
from samples import distance, encoded, pattern
from services import figure, served


@pytest.fixture(scope="module")
def service(model_file):
    with served(model_file) as service:
        yield service


def test_the_page_labels_a_dropped_photo_and_loads_nothing_else(service, page, photo):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(service.url)
    drop = """bytes => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "a.jpg"));
        document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    page.evaluate(drop, list(photo.read_bytes()))
    expect(page.locator("#label")).to_have_text("green")
    expect(page.locator("#picture")).to_be_visible()
    assert page.locator("#scores progress").count() == 3
    page.evaluate(drop, [1, 2, 3])
    expect(page.locator("#problem")).to_contain_text("not a JPEG")
    assert all(url.startswith((service.url, "data:")) for url in asked)


def test_the_page_shows_the_camera_with_its_live_label(model_file, photos, page, tmp_path):
    frames = (path.read_bytes() * 4 for path in sorted(photos.glob("test/*/*")))
    (tmp_path / "camera.mjpeg").write_bytes(b"".join(frames))
    with served(model_file, "--camera", tmp_path / "camera.mjpeg") as service:
        page.goto(service.url)
        for label in "green", "red", "blue":
            page.wait_for_function(
                "n => document.getElementById('label')?.textContent == n", arg=label
            )
        expect(page.locator("#picture")).to_be_visible()
        expect(page.locator("#problem")).to_be_empty()
        assert figure(service, "edgecls_predictions_total", source="camera") > 0


def test_the_same_photo_gets_a_new_models_answer_and_name(
    model_file, other_model_file, photo, page, tmp_path
):
    with served(shutil.copy(model_file, tmp_path / "mine.tflite")) as service:
        page.goto(service.url)
        page.set_input_files("#file", photo)
        expect(page.locator("#label")).to_have_text("green")
        name = page.inner_text("#model")
        assert "mine.tflite, trained 20" in name
        shutil.copy(other_model_file, tmp_path / "mine.tflite")
        wait_for(lambda: "Now serving" in "".join(service.log))
        assert page.input_value("#file") == ""  # or a browser would see no change
        page.set_input_files("#file", photo)
        expect(page.locator("#model")).not_to_have_text(name)
        expect(page.locator("#scores")).to_contain_text(
            f"{edgecls.load(other_model_file).predict(photo).score:.1%}"
        )


def test_a_token_is_asked_for_at_once_and_taken_as_it_is_pasted(model_file, page):
    with served(model_file, "--token", "right") as service:
        page.goto(service.url)
        expect(page.locator("#token")).to_be_focused()
        for typed in "wrong", "wröng…":
            page.fill("#token", typed)
            page.press("#token", "Enter")
            expect(page.locator("#problem")).to_have_text("That token is wrong.")
        page.goto(f"{service.url}#token=right")
        expect(page.locator("#login")).to_be_hidden()
        page.goto(f"{service.url}#token=wrong")
        page.fill("#token", " “right” ")
        page.press("#token", "Enter")
        expect(page.locator("#login")).to_be_hidden()
        assert "token" not in page.url


def test_a_photo_is_shown_as_the_runtime_read_it(service, page, model_file):
    (exif := Image.Exif())[0x0112] = 6
    upright = Image.fromarray(pattern(8, 12))
    page.goto(service.url)
    for kind, options in ("TIFF", {}), ("WEBP", {"lossless": True}):
        content = encoded(upright.rotate(90, expand=True), kind, exif=exif, **options)
        with page.expect_response("**/predict*") as reply:
            page.set_input_files("#file", {"name": "a", "mimeType": "image/x", "buffer": content})
        seen = Image.open(io.BytesIO(base64.b64decode(reply.value.json()["regions"][0]["png"])))
        assert distance(seen, edgecls.load(model_file).look(upright)[1]).max() <= 2
        expect(page.locator("#picture")).to_be_visible()
        shown = page.locator("#picture").bounding_box()
        assert shown["height"] > shown["width"] > 200


@pytest.mark.parametrize(
    ("filling", "told"),
    [
        ("d.setData('text/uri-list', 'http://example.org/a.jpg')", "link"),
        ("for (const n of 'ab') d.items.add(new File([n], n))", "one photo at a time"),
    ],
)
def test_a_drop_that_is_not_one_photo_gets_a_message(filling, told, service, page):
    page.goto(service.url)
    expect(page.locator("#model")).not_to_be_empty()
    drop = "document.dispatchEvent(new DragEvent('drop', { dataTransfer: d }))"
    page.evaluate(f"() => {{ const d = new DataTransfer(); {filling}; {drop} }}")
    expect(page.locator("#problem")).to_contain_text(told)


def test_a_dropped_folder_gets_a_message(service, page, photos):
    page.goto(service.url)
    expect(page.locator("#model")).not_to_be_empty()
    browser = page.context.new_cdp_session(page)
    dragged = {"items": [], "files": [str(photos)], "dragOperationsMask": 1}
    for step in "dragEnter", "dragOver", "drop":
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 99, "y": 99, "data": dragged})
    expect(page.locator("#problem")).to_contain_text("one photo at a time")


@pytest.mark.slow
def test_a_region_is_drawn_and_then_shown_with_its_state_until_the_service_hangs(
    model_file, photo, page, tmp_path
):
    picture, name = Image.new("RGB", (320, 240), "red"), '<img src=x> "door"'
    picture.paste(Image.open(photo).resize((160, 120)), (80, 60))
    (tmp_path / "camera.mjpeg").write_bytes(encoded(picture, "JPEG") * 30)
    (scene := tmp_path / "yard.toml").write_text('camera = "camera.mjpeg"\n')
    with served(scene) as service:
        page.goto(service.url)
        page.click("#draw")
        page.fill("#name", name)
        page.locator("#picture").scroll_into_view_if_needed()
        x, y, width, height = page.locator("#picture").bounding_box().values()
        page.mouse.move(x + 0.75 * width, y + 0.75 * height)
        page.mouse.down()
        page.mouse.move(x + 0.25 * width, y + 0.25 * height)
        page.mouse.up()
        page.click("#copy")
        expect(page.locator("#copy")).to_have_text("Copied")
        region = tomllib.loads(lines := page.input_value("#lines"))["regions"][name]
        assert region["crop"] == pytest.approx([0.25, 0.25, 0.5, 0.5], abs=0.005)

        scene.write_text(scene.read_text() + lines)
        wait_for(lambda: "Keeping the old scene" in "".join(service.log))
        (tmp_path / "runs").mkdir()
        shutil.copy(model_file, tmp_path / region["model"])
        expect(page.locator("#regions h2")).to_have_text(name)
        expect(page.locator("#regions .label")).to_have_text("green")
        expect(page.locator("#changes")).to_contain_text(f"{name}: green")
        boxes = "() => ['#boxes .box', '#drawn'].map(q => document.querySelector(q).style.cssText)"
        assert len({*page.evaluate(boxes)}) == 1
        answer = service.post("/predict", content=encoded(picture, "PNG")).json()
        assert [(each["region"], each["label"]) for each in answer["regions"]] == [(name, "green")]

        service.process.send_signal(signal.SIGSTOP)
        expect(page.locator("#status")).to_have_text("Waiting…")
        expect(page.locator("#problem")).to_contain_text("not answering", timeout=10_000)
        expect(page.locator("#regions")).to_be_empty()
        service.process.send_signal(signal.SIGCONT)
        expect(page.locator("#regions .label")).to_have_text("green")
