"""Ask for a figure; and check of any that no text is cut off, or runs into other text."""

from itertools import combinations
from unittest.mock import patch

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from gpserve.figures.style import drawn


def figure(api, path, file, **query):
    response = api.get(f"{path}/figures/{file}", params={"wait": 120, **query})
    assert response.status_code == 200, response.text
    return response


def assert_legible(draw):
    """Draw the figure that `draw()` makes, check it, and return its texts."""
    boxes, draw_text = {}, Text.draw

    def record(text, renderer):
        draw_text(text, renderer)
        if text.get_visible() and text.get_text().strip():
            boxes[text] = text.get_window_extent(renderer).padded(-0.5)

    with drawn(draw) as figure, patch.object(Text, "draw", record):
        FigureCanvasAgg(figure).draw()
    assert boxes
    for text, box in boxes.items():
        assert figure.bbox.count_contains(box.corners()) == 4, f"{text.get_text()!r} is cut off"
    for (one, box), (other, other_box) in combinations(boxes.items(), 2):
        assert not box.overlaps(other_box), f"{one.get_text()!r} overlaps {other.get_text()!r}"
    return [text.get_text() for text in boxes]
