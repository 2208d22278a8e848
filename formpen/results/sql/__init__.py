"""A model's prediction as one SQL expression. Its modules need sqlglot, which is an extra."""

from formpen.errors import FormpenError
from formpen.model.model import Model


def sql(model: Model, dialect: str, kind: str, label: object) -> str:
    try:
        from formpen.results.sql.writer import Writer
    except ModuleNotFoundError as error:
        hint = "Install it, in a clone, with: pip install '.[sql]'"
        raise FormpenError(f"writing SQL needs {error.name}.", hint=hint) from None
    from formpen.results.sql.response import prediction

    return prediction(model, Writer(dialect), kind, label)
