"""Growth forms: the ranges that a simulated tree's proportions are drawn from."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Form:
    """One tree's proportions. Lengths are metres and angles radians."""

    name: str
    needles: bool
    height: float
    dbh: float
    crown_base: float  # share of the height
    crown_radius: float
    widest: float  # where the crown is widest: 0 at its base, 1 at its top
    limbs_per_metre: float
    whorl_spacing: float  # 0 for limbs that do not grow in whorls
    limb_angle: float  # from the stem, at the crown base
    forks: float  # mean number of codominant limbs
    dead_limbs_per_metre: float
    twig_angle: float
    twig_spacing: float  # on a branch one metre long
    twig_ratio: float  # a side branch's length against what remains of its parent
    bare: float  # inner share of a limb that has shed its side branches
    flatness: float  # 1 for level sprays
    limb_lift: float  # upward bend along a limb; negative for drooping
    twig_lift: float
    crookedness: float
    lean: float
    twig_radius: float
    pipe_exponent: float  # radius grows with this power of the shoot length it carries
    leaf_length: float
    leaf_width: float
    leaf_tilt: float  # scatter of leaf normals about the vertical
    leafy_length: float  # how far back from a tip the foliage reaches
    leaf_area_index: float  # one-sided leaf area over the crown projection area

    @property
    def leaf_area(self) -> float:
        """One-sided square metres. A deep, narrow crown carries more per unit of ground."""
        depth = self.height * (1 - self.crown_base)
        projection = np.pi * (0.85 * self.crown_radius) ** 2
        return self.leaf_area_index * projection * (0.8 + 0.08 * depth / self.crown_radius)


Ranges = dict[str, tuple[float, float]]

_BROADLEAF: Ranges = {
    "height": (7, 32),
    "slenderness": (45, 120),
    "crown_base": (0.2, 0.6),
    "spread": (0.12, 0.28),
    "widest": (0.25, 0.7),
    "limbs_per_metre": (1.5, 4),
    "whorl_spacing": (0, 0),
    "limb_angle": (0.8, 1.4),
    "forks": (0, 2),
    "dead_limbs_per_metre": (0, 0.6),
    "twig_angle": (0.55, 1.05),
    "twig_spacing": (0.11, 0.24),
    "twig_ratio": (0.45, 0.7),
    "bare": (0.05, 0.5),
    "flatness": (0, 0.7),
    "limb_lift": (-0.2, 0.8),
    "twig_lift": (-0.3, 0.6),
    "crookedness": (0.15, 0.6),
    "lean": (0, 0.14),
    "twig_radius": (0.0012, 0.0032),
    "pipe_exponent": (0.4, 0.52),
    "leaf_length": (0.05, 0.17),
    "leaf_aspect": (0.4, 0.8),
    "leaf_tilt": (0.25, 1.0),
    "leafy_length": (0.15, 0.7),
    "leaf_area_index": (1.5, 7),
}
_NEEDLELEAF: Ranges = _BROADLEAF | {
    "height": (7, 40),
    "slenderness": (55, 115),
    "crown_base": (0.08, 0.6),
    "spread": (0.09, 0.2),
    "widest": (0.05, 0.3),
    "limbs_per_metre": (5, 11),
    "whorl_spacing": (0.25, 0.6),
    "limb_angle": (1.4, 1.95),
    "forks": (0, 0),
    "dead_limbs_per_metre": (0.3, 7),
    "twig_spacing": (0.08, 0.16),
    "twig_ratio": (0.35, 0.6),
    "crookedness": (0.08, 0.25),
    "lean": (0, 0.06),
    "pipe_exponent": (0.36, 0.46),
    "leaf_length": (0.025, 0.045),
    "leaf_aspect": (0.15, 0.3),
    "leafy_length": (0.35, 1.1),
    "leaf_area_index": (3, 9),
}
_PINE: Ranges = _NEEDLELEAF | {
    "height": (7, 32),
    "crown_base": (0.4, 0.78),
    "spread": (0.09, 0.2),
    "widest": (0.2, 0.6),
    "limbs_per_metre": (3, 7),
    "limb_angle": (1.1, 1.75),
    "dead_limbs_per_metre": (0.1, 3),
    "twig_ratio": (0.4, 0.62),
    "bare": (0.3, 0.6),
    "twig_lift": (0.2, 1.1),
    "crookedness": (0.25, 0.8),
    "lean": (0, 0.18),
    "twig_radius": (0.002, 0.004),
    "pipe_exponent": (0.42, 0.54),
    "leaf_length": (0.045, 0.09),
    "leaf_aspect": (0.06, 0.12),
    "leafy_length": (0.08, 0.25),
    "leaf_area_index": (1.2, 4.5),
}

BROADLEAF_FORMS: dict[str, Ranges] = {
    "maple": _BROADLEAF,
    "oak": _BROADLEAF | {"crookedness": (0.45, 0.95), "leafy_length": (0.08, 0.4)},
    "beech": _BROADLEAF
    | {
        "crown_base": (0.08, 0.5),
        "limbs_per_metre": (2.5, 6),
        "flatness": (0.75, 1),
        "limb_lift": (-0.6, 0.2),
        "twig_lift": (-0.3, 0.05),
        "twig_radius": (0.001, 0.002),
        "leaf_length": (0.05, 0.1),
        "leaf_tilt": (0.15, 0.45),
        "leafy_length": (0.35, 1.0),
        "leaf_area_index": (3, 8),
    },
    "birch": _BROADLEAF
    | {
        "spread": (0.08, 0.17),
        "limb_angle": (0.45, 0.95),
        "twig_lift": (-2, -0.3),
        "twig_radius": (0.001, 0.0018),
        "leaf_length": (0.035, 0.07),
        "leaf_tilt": (0.8, 2),
    },
    "tropical": _BROADLEAF
    | {
        "height": (15, 42),
        "crown_base": (0.5, 0.75),
        "widest": (0.4, 0.8),
        "limbs_per_metre": (0.8, 2.5),
        "forks": (1, 4),
        "crookedness": (0.3, 1.0),
        "pipe_exponent": (0.44, 0.58),
        "dead_limbs_per_metre": (0, 0.05),
        "bare": (0.35, 0.6),
        "flatness": (0.2, 0.95),
        "leaf_length": (0.07, 0.26),
        "leaf_aspect": (0.3, 0.55),
        "leaf_area_index": (2.5, 7),
    },
    "open-grown": _BROADLEAF
    | {
        "height": (4, 20),
        "slenderness": (22, 55),
        "crown_base": (0.15, 0.35),
        "spread": (0.25, 0.5),
        "forks": (1, 5),
    },
    "pole": _BROADLEAF
    | {
        "height": (4, 15),
        "slenderness": (80, 150),
        "crown_base": (0.1, 0.45),
        "limbs_per_metre": (2.5, 6),
        "limb_angle": (1.0, 1.6),
        "forks": (0, 0.5),
        "flatness": (0.3, 1),
        "leaf_area_index": (1, 4),
    },
}
NEEDLELEAF_FORMS: dict[str, Ranges] = {
    "spruce": _NEEDLELEAF | {"twig_lift": (-2.2, -0.3), "limb_lift": (0, 0.8)},
    "fir": _NEEDLELEAF | {"flatness": (0.6, 1), "twig_lift": (-0.8, 0), "limb_lift": (-0.3, 0.4)},
    "pine": _PINE,
    "lodgepole": _PINE
    | {
        "crown_base": (0.3, 0.65),
        "spread": (0.05, 0.1),
        "limbs_per_metre": (6, 12),
        "dead_limbs_per_metre": (1, 8),
        "bare": (0.15, 0.45),
        "crookedness": (0.15, 0.4),
        "lean": (0, 0.06),
        "leaf_area_index": (2, 5),
    },
    "longleaf": _PINE
    | {
        "twig_spacing": (0.2, 0.35),
        "twig_radius": (0.004, 0.007),
        "leaf_length": (0.12, 0.3),
        "leaf_aspect": (0.015, 0.035),
        "leafy_length": (0.06, 0.15),
    },
}
FORMS = BROADLEAF_FORMS | NEEDLELEAF_FORMS
FORM_GROUPS = {
    "mixed": list(FORMS),
    "broadleaf": list(BROADLEAF_FORMS),
    "needleleaf": list(NEEDLELEAF_FORMS),
}


def draw_form(rng: np.random.Generator, name: str, height: float | None = None) -> Form:
    """Draw one tree of the form ``name``, at ``height`` metres if that is given."""
    drawn = {trait: rng.uniform(*span) for trait, span in FORMS[name].items()}
    if height is not None:
        drawn["height"] = height
    drawn["dbh"] = drawn["height"] / drawn.pop("slenderness")
    # Crowns widen more slowly than trees grow.
    drawn["crown_radius"] = drawn.pop("spread") * drawn["height"] ** 0.75 * 20**0.25
    drawn["leaf_width"] = drawn.pop("leaf_aspect") * drawn["leaf_length"]
    return Form(name=name, needles=name in NEEDLELEAF_FORMS, **drawn)
