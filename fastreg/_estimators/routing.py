"""Pass the extra arguments of ``fit`` to a search's splitter and scorer."""

from typing import NamedTuple

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from .._errors import listing
from .._types import Array, Data


class Routed(NamedTuple):
    split: dict[str, Data]
    score: dict[str, Data]


def routing_is_on() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def router_for(search: BaseEstimator, scorer: object = None) -> MetadataRouter:
    router = MetadataRouter(owner=type(search).__name__).add_self_request(search)
    router.add(splitter=search.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
    router.add(scorer=scorer, method_mapping=MethodMapping().add(caller="fit", callee="score"))
    return router


def route(search: BaseEstimator, weights: Array | None, params: dict[str, Data]) -> Routed:
    """Without metadata routing, the scorer gets the weights and the splitter nothing."""
    weighting = {} if weights is None else {"sample_weight": weights}
    if routing_is_on():
        routed = process_routing(search, "fit", **weighting, **params)
        return Routed(routed["splitter"]["split"], routed["scorer"]["score"])
    if params:
        raise ValueError(
            f"fit takes {listing(list(params))} only after "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    return Routed({}, weighting)
