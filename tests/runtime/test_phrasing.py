import pytest

from protolens.runtime.phrasing import frame, readable_names


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["053.Western_Grebe", "200.Yellowthroat"], ["Western Grebe", "Yellowthroat"]),
        (["01_cat", "10_dog"], ["cat", "dog"]),
        (["01_mm", "02_mm"], ["01 mm", "02 mm"]),
        (["1_day", "2_weeks"], ["1 day", "2 weeks"]),
        (["007.Bond", "other"], ["007.Bond", "other"]),
        (["1.5_litres", "0.5_pints"], ["1.5 litres", "0.5 pints"]),
        (["Tomato___blight", "_"], ["Tomato blight", "_"]),
    ],
)
def test_labels_lose_only_underscores_and_serial_numbers(labels, names):
    assert readable_names(labels) == names


@pytest.mark.parametrize(
    ("name", "words", "sentence"),
    [
        ("Ardel", "it is red , and small", "This is an Ardel because it is red, and small."),
        ("European Jay", "has a crest", "This is a European Jay because it has a crest."),
        ("rust", "brown spots", "This is a rust because it shows brown spots."),
        ("Ardel", "", "This is an Ardel, but no box supports a phrase about it."),
    ],
)
def test_any_caption_reads_as_a_reason(name, words, sentence):
    assert frame(name, words.split()) == sentence
