"""The tray icons as pictures."""

from PIL import Image, ImageChops, ImageStat

from cudacanary.model.report import Status
from cudacanary.system.files.resources import data_file


def test_the_icons_differ_at_16_pixels_without_colour_on_light_and_dark():
    for panel in ("white", "black"):
        seen = [Image.new("L", (16, 16), panel)]
        for status in Status:
            icon = Image.open(data_file("icons", f"{status}.png")).convert("RGBA").resize((16, 16))
            grey = Image.alpha_composite(Image.new("RGBA", (16, 16), panel), icon).convert("L")
            assert min(ImageStat.Stat(ImageChops.difference(grey, other)).mean[0] for other in seen) > 15
            seen.append(grey)
