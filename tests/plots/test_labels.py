import base64
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxreg
from jaxreg import plots
from jaxreg.plots.labels import shortened, width_of, wrapped
from jaxreg.report.pictures import _image
from tests.plots.drawn import fits_its_figure, legend_of

NO_FONT = "\U00013460"  # a hieroglyph so new that no font is likely to have it


@pytest.mark.parametrize(
    "pattern",
    [
        "customer_satisfaction_survey_average_in_{}_quarter_of_the_financial_year",
        "{} of the answers given by customers to the satisfaction survey",
        "CustomerSatisfactionSurveyAverageResponse{}",
    ],
)
def test_long_names_keep_the_word_that_tells_them_apart(pattern):
    labels = shortened([pattern.format(word) for word in ("First", "Second", "Third")], 32)
    assert all(map(str.__contains__, labels, ("First", "Second", "Third"))) and max(map(len, labels)) <= 32


@given(st.lists(st.text("ab_ 1面*", max_size=30), unique=True, max_size=8), st.text("ab_面", max_size=40))
def test_different_names_always_get_different_labels_that_fit(ends, start):
    labels = shortened([start + end for end in ends], 20)
    assert len(set(labels)) == len(ends) and all(width_of(label) <= 24 for label in labels)


def test_lines_break_between_words():
    assert wrapped("median_house_value*(ocean_proximity=NEAR BAY)", 22) == (
        "median_house_value*\n(ocean_proximity=NEAR\nBAY)"
    )


def test_pictures_of_long_names_are_distinct_and_fit(H):
    names = [f"average_household_income_in_the_district_{year}_before_tax" for year in (2024, 2025, 2026)]
    runs = jaxreg.sweep(*H, names=names, l1=[0, 1])
    bars, path = (plots.panels(1)[1][0] for _ in range(2))
    labels = [label.get_text() for label in plots.coefficients(runs[0], bars).get_yticklabels()]
    for shown in (labels, legend_of(plots.lasso_path(runs, path))):
        assert all(sum(year in label for label in shown) == 1 for year in ("2024", "2025", "2026"))
    assert fits_its_figure(bars) and fits_its_figure(path)


def test_a_character_that_no_font_has_raises_no_warning_and_is_left_to_the_browser(ax, tmp_path):
    def picture(ax):
        return plots.scatter(np.arange(3), np.arange(3), ax, names=(f"面积{NO_FONT}<b>", "y"))

    with warnings.catch_warnings(action="error"):
        plots.save(picture(ax), tmp_path / "names.png")
        kind, _, data = _image(picture).source.partition(",")
    assert (
        kind == "data:image/svg+xml;base64" and f">面积{NO_FONT}&lt;b&gt;<" in base64.b64decode(data).decode()
    )
