"""Clusters of pictures that look alike, which stand in for scenes.

People shoot a few scenes many times, so every model knows a picture from its neighbours. Only holding out a whole
cluster shows which model would know a new scene.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage

from visionkit.base.vectors import at_most
from visionkit.heads.embedding import Embedding, Features, views_of

# From 3 to 10 rank models alike. With 4, a class keeps most of its pictures when one is held out.
_CLUSTERS_A_CLASS = 4
# Ward's method takes quadratic time, so further pictures join the nearest centre.
_MOST_CLUSTERED = 500


def scene_clusters(features: Features, strata: NDArray[Any], groups: NDArray[Any]) -> NDArray[np.int64]:
    """A number for each picture. A cluster lies within one stratum, unless a group spans several."""
    views = views_of(features[:1], at_most(_MOST_CLUSTERED, len(strata)))
    views = [view for view in views if view.name in ("texture", "layout")] or views
    embedding, clusters = Embedding([(view, 1.0) for view in views]), np.zeros(len(strata), np.int64)
    for number, stratum in enumerate(np.unique(strata)):
        members = np.flatnonzero(strata == stratum)
        vectors = embedding.of(features, members)
        if len(members) > _CLUSTERS_A_CLASS:
            clusters[members] = number * _CLUSTERS_A_CLASS + _ward(vectors)
        else:
            clusters[members] = number * _CLUSTERS_A_CLASS + np.arange(len(members))
    # A group goes where its first picture does. Joining their clusters could chain a whole class together.
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    return clusters[first[group_of]]


def _ward(vectors: NDArray[Any]) -> NDArray[np.intp]:
    sample = vectors[at_most(_MOST_CLUSTERED, len(vectors))]
    lengths = np.square(sample).sum(axis=1)
    distances = np.sqrt(np.maximum(lengths[:, None] + lengths - 2 * sample @ sample.T, 0))
    found = fcluster(linkage(distances[np.triu_indices(len(sample), 1)], "ward"), _CLUSTERS_A_CLASS, "maxclust") - 1
    if len(sample) == len(vectors):
        return np.asarray(found)
    centres = np.stack([sample[found == number].mean(axis=0) for number in np.unique(found)])
    return np.asarray((2 * vectors @ centres.T - np.square(centres).sum(axis=1)).argmax(axis=1))
