"""Help pages that name arguments and values as manuals do, and not by their Python types."""

from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup


class Command(TyperCommand):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._arguments = [param for param in self.params if isinstance(param, TyperArgument)]
        for argument in self._arguments:
            argument.metavar = argument.metavar or argument.name.upper()

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *map(_describe_usage, self._arguments)]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_types(self.get_params(ctx))
        super().format_help(ctx, formatter)


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_types(self.get_params(ctx))
        super().format_help(ctx, formatter)


def _describe_usage(argument: TyperArgument) -> str:
    name = argument.metavar if argument.required else f"[{argument.metavar}]"
    return f"{name}{'' if argument.nargs == 1 else '...'}"


def _hide_types(params: list[Any]) -> None:
    for param in params:
        if isinstance(param, TyperArgument) or param.is_flag:
            param.display_type_rich = lambda ctx: None
