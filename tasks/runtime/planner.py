"""Settling a run's stages and settings, once the graph is loaded and before anything else runs.

This is the only place where a later stage's needs change an earlier stage's settings. There are
three such needs: a stage may want the graph loaded in some way, a saved model wants its features
made as in training, and structural features and the `features` stage want per-vertex tables from
the stages that offer them.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from graphmill.configs.errors import InputError
from graphmill.storage.store import Store
from graphmill.tasks.runtime import registry
from graphmill.tasks.runtime.offer import as_recorded
from graphmill.tasks.runtime.plan import FeaturePlan, LabelPlan, Plan
from graphmill.tasks.runtime.settings import Settings

_SAVED_MODEL = "a saved model is applied instead"


def for_load(settings: Settings, command: str | None = None) -> Settings:
    """The settings with what the stages of a command, or of a whole run, ask of load."""
    for name in [command] if command else settings.pipeline_stages():
        if changes := registry.stages()[name].asks_of_load(settings):
            settings = settings.changed("load", **changes)
    return settings


def settle(plan: Plan, targets: Collection[str], store: Store) -> Plan:
    """Complete a plan that has only its settings, its command and its graph."""
    given = plan.settings
    plan = _with_stages(plan, targets)
    if _will_run(plan, "predict"):
        plan = _following_saved_model(plan, store)
    else:
        plan = _for_training(plan)
    if reason := _why_train_is_replaced(plan):
        plan = _without_parts(plan, reason, "train")
    elif _will_run(plan, "approximate"):
        plan = _with_features(plan)
    plan = _with_stages(plan, targets)
    if _will_run(plan, "features"):
        plan = _with_table_offers(plan, given)
    # The changed settings can make a stage read more, such as the tables of features.
    plan = _with_stages(plan, targets)
    for name in plan.stages:
        if _will_run(plan, name) and name not in plan.skipped:
            registry.stages()[name].check_plan(plan)
    return plan


def _will_run(plan: Plan, name: str) -> bool:
    return name in plan.stages and plan.settings.section(name).enabled


def _with_stages(plan: Plan, targets: Collection[str]) -> Plan:
    """Add the targets and all that they read. An opt-in stage that is needed is turned on."""
    needed, order = set(targets), list(registry.stages())
    for name, stage in reversed(registry.stages().items()):
        if name not in needed:
            continue
        if stage.opt_in:
            plan = replace(plan, settings=plan.settings.changed(name, enabled=True))
        if plan.settings.section(name).enabled:
            inputs = set(stage.inputs(plan))
            if late := inputs.difference(order[: order.index(name)]):
                raise InputError(
                    f"{name} reads {min(late)}, which does not run before it; name that stage in "
                    "its `after`"
                )
            needed |= inputs
    return replace(plan, stages=[name for name in order if name in needed - {"load"}])


def _following_saved_model(plan: Plan, store: Store) -> Plan:
    from graphmill.storage.models import SavedRanker, SavedRecommender
    from graphmill.tasks.data import recipe

    if (url := plan.settings.predict.model_file) is None:
        raise InputError("predict: no model is given; name one with --model-file")
    if plan.graph is None:
        return plan
    model, source = recipe.pin_model(url, store)
    skipped = dict.fromkeys(["train", "rank"], _SAVED_MODEL)
    if isinstance(model, SavedRecommender):
        skipped["recommend"] = _SAVED_MODEL
        return replace(plan, recommender=model, model_source=source, skipped=skipped)
    recipe.require_match(model, plan.graph, plan.settings.load)
    if isinstance(model, SavedRanker):
        settings = plan.settings.model_copy(update={"seed": model.description.seed})
        settings = _with_feature_recipe(settings, model.description.recipe, url)
        return replace(plan, settings=settings, ranker=model, model_source=source, skipped=skipped)
    settings = recipe.as_trained(plan.settings, model.description, plan.graph)
    settings = _with_feature_recipe(settings, model.description.feature_settings, url)
    return replace(plan, settings=settings, model=model, model_source=source, skipped=skipped)


def _for_training(plan: Plan) -> Plan:
    """Without labels, the stages that only serve training are skipped, unless asked for."""
    if plan.graph and not plan.graph.labelled and plan.command not in ("partition", "approximate"):
        plan = _without_parts(plan, "the graph has no labels, so nothing is trained")
    train = plan.settings.train
    return replace(plan, labels=LabelPlan(train.positive, train.unlabelled))


def _was_asked_for(plan: Plan, name: str) -> bool:
    """A user who changed a stage's settings wants its output, whether or not another reads it."""
    own = plan.settings.section(name)
    return own.identity() != type(own)().identity()


def _why_train_is_replaced(plan: Plan) -> str | None:
    if plan.ranker or plan.recommender:
        return _SAVED_MODEL
    if plan.model or not _will_run(plan, "rank"):
        return None
    if plan.settings.rank.with_train or _was_asked_for(plan, "train"):
        return None
    return "rank runs in place of train; set rank.with_train to have both"


def _without_parts(plan: Plan, reason: str, *also: str) -> Plan:
    """Skip the stages that only serve training, and those named."""
    names = [*also, "approximate", *([] if _was_asked_for(plan, "partition") else ["partition"])]
    return replace(plan, skipped={**plan.skipped, **dict.fromkeys(names, reason)})


def _with_features(plan: Plan) -> Plan:
    settings, graph, offers = plan.settings, plan.graph, {}
    if graph and graph.labelled and not graph.features and not settings.train.embedding_dim:
        settings = settings.changed("train", structural=True)
    if graph and settings.train.structural:
        names = settings.pipeline_stages()
        for name in reversed(names[: names.index("approximate")]):
            if offer := registry.stages()[name].features:
                offers[name] = offer
                if (own := settings.section(name)).enabled:
                    settings = settings.changed(name, **offer.settings_for_features(own, graph))
    train = settings.train
    features = FeaturePlan(train.model, train.scaling, train.structural, offers)
    return replace(plan, settings=settings, features=features)


def _with_table_offers(plan: Plan, given: Settings) -> Plan:
    """Ask each stage that is on, and runs before `features`, for the table that it offers."""
    settings, graph, offers = plan.settings, plan.graph, {}
    names = settings.pipeline_stages()
    # A saved model's recipe has already asked for all that its columns need.
    follows_recipe = plan.ranker is not None
    for name in names[: names.index("features")]:
        offer = registry.stages()[name].features
        if graph and offer and settings.section(name).enabled:
            offers[name] = offer
            changes = offer.settings_for_features(settings.section(name), graph)
            settings = settings.changed(name, **changes)
            is_named = offer.named_in and getattr(given.section(name), offer.named_in)
            if not (follows_recipe or is_named):
                changes = offer.settings_for_table(settings.section(name), graph)
                settings = settings.changed(name, **changes)
    return replace(plan, settings=settings, table_offers=offers)


def _with_feature_recipe(
    settings: Settings, recipe: Mapping[str, Mapping[str, Any]], url: str
) -> Settings:
    """The settings that reproduce a saved model's columns, from `FeatureTable.recipe`."""
    for name, saved in recipe.items():
        if name == "features":
            changes: Mapping[str, Any] = as_recorded(settings.section(name), saved)
        elif (stage := registry.stages().get(name)) and stage.features:
            changes = stage.features.settings_for_model(settings.section(name), saved)
        else:
            raise InputError(f"{url}: its features come from {name}, a stage that is not installed")
        settings = settings.changed(name, **changes)
    return settings
