"""What each method and measure is, for a reader who knows none of them."""

METHODS = {
    "prototype": "The model's own explanation: the boxes that match its training patches.",
    "random": "A map drawn by chance. It is the mark that every other method must beat.",
    "occlusion": "Slides a grey square over the photo, and marks where the score falls.",
    "lime": "Greys out random pieces of the photo, and fits a simple model to what that does.",
    "shap": "Greys out random pieces of the photo, and shares the score fairly among them.",
    "cxplain": "Trains a small helper network to predict where a grey square would do most harm.",
    "meaningful-perturbation": "Searches for the least to hide that destroys the evidence.",
    "ssr": "Trains a helper network to find the smallest region that keeps the evidence by itself.",
    "sdr": "Trains a helper network to find the least blurring that destroys the evidence.",
    "fido": "Searches for the smallest region that matters, and paints the rest in plausibly.",
    "fgvis": "Searches for the fewest single pixels that keep the evidence.",
    "anchors": "Searches for pieces that keep the label, whichever of the others turn grey.",
    "saliency": "Marks the pixels where a tiny change would move the score most.",
    "smoothgrad": "Averages saliency over noisy copies of the photo.",
    "deconvnet": "Runs the network backwards, and passes on only positive signals.",
    "guided-backprop": "Runs the network backwards, with positive signals in active units only.",
    "lrp": "Hands the score back through the layers, in proportion to what each input gave.",
    "deeplift": "Hands back through the layers how far the score differs from a grey photo's.",
    "cam": "Weights the feature maps of a late layer by how much each raises the score (Grad-CAM).",
}

# Each has the end that is good, and its meaning.
MEASURES = {
    "deletion": (
        "low",
        "The label's mean probability while the photo turns grey, the most marked places first.",
    ),
    "insertion": (
        "high",
        "The label's mean probability while a blurred photo turns sharp, in the same order.",
    ),
    "pointing": ("high", "The share of maps whose peak lies on the object that you annotated."),
    "stability": (
        "high",
        "How alike the map is for a noisy copy of the photo: 1 is the same order of places, and 0 "
        "is no likeness.",
    ),
    "randomised": (
        "low",
        "How alike the map is once the model's weights are shuffled. A map that survives this "
        "shows the photo, and not the model.",
    ),
}

# Each has what its figure counts, and its meaning.
PART_SCORES = {
    "consistency": (
        "prototype",
        "The share of prototypes that find the same part on at least 80% of their class's photos.",
    ),
    "stability": (
        "prototype",
        "The share of photos on which a prototype stays on the same parts when noise is added.",
    ),
    "purity": ("prototype", "The share of a prototype's ten best patches that hold the same part."),
    "distinctiveness": (
        "photo",
        "How far apart a class's five best matches lie: 0 is the same place, and 1 is no overlap.",
    ),
}
ALIGNMENT_SCORES = {
    "location_change": ("photo", "How far the match moves: 0 is not at all, and 1 is no overlap."),
    "activation_change": (
        "photo",
        "How far its similarity falls, as a multiple of what it was. At 1 it falls to zero, and "
        "over 1 it turns negative.",
    ),
    "rank_change": ("photo", "How many prototypes of other classes overtake it."),
    "accuracy_change": ("photo", "The accuracy that is lost, where 0.10 is ten points."),
}
PROTOTYPE_SCORES = PART_SCORES | ALIGNMENT_SCORES

OUTSIDE_CHANGES = {
    "grey": "Grey outside all boxes",
    "aimed": "Aimed noise outside all boxes",
    "aimed_at_one": "Aimed noise outside the best box",
}
OUTSIDE_EFFECTS = {
    "similarity_change": "change of a kept box's similarities",
    "box_dropped": "share of photos that drop a kept box",
    "label_changed": "share of photos whose label changes",
}
