"""A look at the model behind an engine."""

from smartsight.models.shared import share


def shared_model_of(engine):
    """The model that is loaded under the engine's name and options, by the current back end."""
    return share(engine.model_name, None, engine.load_options)


def network_of(engine):
    return shared_model_of(engine).model.network
