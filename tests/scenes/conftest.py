import pytest
from PIL import Image

from samples import encoded


@pytest.fixture(scope="session")
def pair(photos):
    """A 320×120 JPEG with a disc of one colour on the left, and of another on the right."""

    def make(left, right):
        picture = Image.new("RGB", (320, 120))
        for place, colour in enumerate([left, right]):
            disc = Image.open(photos / f"test/{colour}/0.jpg").resize((160, 120))
            picture.paste(disc, (160 * place, 0))
        return encoded(picture, "JPEG", quality=90)

    return make


@pytest.fixture
def write_scene(model_file, tmp_path):
    """Writes the scene for such a picture, with lines above and below its regions."""

    def write(above="", below="", regions=("left", "right")):
        crops = "[0, 0, 160, 120]", "[0.5, 0, 0.5, 1]"
        tables = "".join(
            f"[regions.{name}]\nmodel = '{model_file}'\ncrop = {crop}\n"
            for name, crop in zip(regions, crops, strict=False)
        )
        (path := tmp_path / "yard.toml").write_text(f"{above}\n{tables}{below}\n")
        return path

    return write
