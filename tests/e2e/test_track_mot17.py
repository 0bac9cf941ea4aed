"""Crowds of MOT17, scored by HOTA (Luiten et al., 2021), against BoT-SORT's figures."""

import configparser

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from tracks import frames, overlap, read_mot, tracked

SEQUENCES = ("MOT17-02", "MOT17-05", "MOT17-10")
# A track on one of these, such as a reflection, is neither right nor wrong.
DISTRACTORS = (2, 7, 8, 12)


def scored(rows, found):
    """One frame's true numbers and tracks, and their overlaps."""
    boxes = np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]).tolist()
    fit = np.array([overlap(a, b) for a in boxes for b in found.values()])
    fit = fit.reshape(len(boxes), len(found))
    who, which = linear_sum_assignment(np.where(fit >= 0.5, fit, 0), maximize=True)
    is_excused = (fit[who, which] >= 0.5) & np.isin(rows[who, 7], DISTRACTORS)
    tracks = np.delete(np.arange(len(found)), which[is_excused])
    people = np.flatnonzero((rows[:, 6] == 1) & (rows[:, 7] == 1))
    numbers = np.array(list(found), int)
    return rows[people, 1].astype(int), numbers[tracks], fit[np.ix_(people, tracks)]


def hota_terms(scene):
    """For each threshold of overlap, the numerator and the denominator of HOTA squared."""
    people, tracks = (np.bincount(np.concatenate([each[k] for each in scene])) for k in (0, 1))
    lengths = people[:, None] + tracks
    together = np.zeros(lengths.shape)
    for who, which, fit in scene:
        rivals = fit.sum(0) + fit.sum(1)[:, None] - fit
        together[np.ix_(who, which)] += fit / np.maximum(rivals, 1e-9)
    alignment = together / np.maximum(lengths - together, 1e-9)
    pairs = []
    for who, which, fit in scene:
        rows, columns = linear_sum_assignment(alignment[np.ix_(who, which)] * fit, maximize=True)
        pairs += zip(who[rows], which[columns], fit[rows, columns], strict=True)
    who, which, fit = map(np.array, zip(*pairs, strict=True))
    terms = []
    for least in np.arange(1, 20) / 20:
        hits = np.zeros(lengths.shape)
        np.add.at(hits, (who[fit >= least], which[fit >= least]), 1)
        association = (hits**2 / np.maximum(lengths - hits, 1)).sum()
        terms.append((association, people.sum() + tracks.sum() - hits.sum()))
    return np.array(terms)


@pytest.mark.parametrize(("step", "least"), [(1, 53.3), (3, 49.6), (6, 44.7)])
def test_hota(penstock, data, step, least):
    terms = 0
    for name in SEQUENCES:
        folder = data / "tracking" / name
        about = configparser.ConfigParser()
        about.read(folder / "seqinfo.ini")
        fps, *size = (about.getint("Sequence", key) for key in ("frameRate", "imWidth", "imHeight"))
        seen = [
            [{"box": box, "label": "person", "score": score} for _, box, score in rows]
            for rows in read_mot(folder / "det.txt")[::step]
        ]
        truth = np.loadtxt(folder / "gt.txt", delimiter=",")
        found = tracked(penstock, frames(seen, fps / step, size=size))
        terms += hota_terms(
            [scored(truth[truth[:, 0] == 1 + step * k], each) for k, each in enumerate(found)]
        )
    hota = 100 * np.sqrt(terms[:, 0] / terms[:, 1]).mean()
    print(f"HOTA {hota:.1f} at every {step}")
    assert hota >= least
